-- Publish verdicts. One on a stream's message comes together with its acknowledgement, and only if
-- its entry is still pending. One from a listener comes together with the document that was read.
-- KEYS  messages or scored, verdicts, the former's id index, arrivals, reply streams...
-- ARGV  model, the listener's name or '', JSON {row: [reply's place in KEYS or 0, recipient, more fields...]},
--       what the queue needs to know of the rows, then for each row: entry or document, id, label, score, probability, unsure
-- Gives, with spaces between, each row's entry id, or '' if it was no longer pending; and the time.

local source, verdicts, ids, model, via = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
expect_type(verdicts, 'stream')
expect_type(ids, 'zset')
expect_type(KEYS[4], 'stream')
local extras, index, entries = cjson.decode(ARGV[3]), {}, {}
local any_extras, no_extra = next(extras), {0, ''}

local call, ARGV, name_start, row, indexed = redis.call, ARGV, model .. ':', 0, 0

local function add_verdict(send, key, i, entry, ...)
  return send('XADD', key, '*', 'id', ARGV[i + 1], 'entry', entry, 'model', model, 'label', ARGV[i + 2],
    'score', ARGV[i + 3], 'probability', ARGV[i + 4], 'unsure', ARGV[i + 5], ...)
end

local function as_reply(_, key, _, ...) reply(key, ...) end

for i = 5, #ARGV, 6 do
  local entry, id, extra = ARGV[i], ARGV[i + 1], any_extras and extras[tostring(row)] or no_extra
  if via ~= '' then
    entry = call('XADD', source, '*', 'id', id, 'model', model, 'recipient', extra[2], 'document', entry)
    if ARGV[i] == '' then call('XDEL', source, entry) end -- not retained: as if it had been trimmed
    add_verdict(call, verdicts, i, entry, 'via', via, unpack(extra, 3))
  elseif call('XACK', source, GROUP, entry) == 0 then
    entry = ''
  else
    add_verdict(call, verdicts, i, entry, unpack(extra, 3))
    if extra[1] > 0 then add_verdict(as_reply, KEYS[extra[1]], i, entry, unpack(extra, 3)) end
  end
  if entry ~= '' and id ~= entry then
    index[indexed + 1], index[indexed + 2], indexed = entry_score(entry), name_start .. id, indexed + 2
  end
  row = row + 1
  entries[row] = entry
end
call_sliced('ZADD', ids, index, 'GT')
entries = table.concat(entries, ' ')
call('XADD', KEYS[4], '*', 'model', model, 'via', via, 'entries', entries, 'traces', ARGV[4])
return {entries, redis.call('TIME')}
