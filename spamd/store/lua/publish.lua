-- Publish verdicts. One on a stream's message comes together with its acknowledgement, and only if
-- its entry is still pending. One from a listener comes together with the document that was read.
-- KEYS  messages or scored, verdicts, the former's id index, arrivals, reply streams...
-- ARGV  model, the listener's name or '', what the queue needs to know of the rows,
--       MessagePack [labels, scores, probabilities, unsure, {row: [reply's place in KEYS or 0, recipient, more fields...]}],
--       each row's entry or document, each row's id
-- Gives, with spaces between, each row's entry id, or '' if it was no longer pending; and the time.

local source, verdicts, ids, model, via = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
expect_type(verdicts, 'stream')
expect_type(ids, 'zset')
expect_type(KEYS[4], 'stream')
local labels, scores, probabilities, unsure, extras = unpack(cmsgpack.unpack(ARGV[4]))
local call, ARGV, rows, name_start = redis.call, ARGV, #labels, model .. ':'
local index, indexed, entries, no_extra = {}, 0, {}, {0, ''}

local function add_verdict(send, key, row, id, entry, ...)
  return send('XADD', key, '*', 'id', id, 'entry', entry, 'model', model, 'label', labels[row],
    'score', scores[row], 'probability', probabilities[row], 'unsure', unsure[row] and '1' or '0', ...)
end

local function as_reply(_, key, _, ...) reply(key, ...) end

for row = 1, rows do
  local entry, id, extra = ARGV[4 + row], ARGV[4 + rows + row], extras[row] or no_extra
  if via ~= '' then
    local document = entry
    entry = call('XADD', source, '*', 'id', id, 'model', model, 'recipient', extra[2], 'document', document)
    if document == '' then call('XDEL', source, entry) end -- not retained: as if it had been trimmed
    add_verdict(call, verdicts, row, id, entry, 'via', via, unpack(extra, 3))
  elseif call('XACK', source, GROUP, entry) == 0 then
    entry = ''
  else
    add_verdict(call, verdicts, row, id, entry, unpack(extra, 3))
    if extra[1] > 0 then add_verdict(as_reply, KEYS[extra[1]], row, id, entry, unpack(extra, 3)) end
  end
  if entry ~= '' and id ~= entry then
    index[indexed + 1], index[indexed + 2], indexed = entry_score(entry), name_start .. id, indexed + 2
  end
  entries[row] = entry
end
call_sliced('ZADD', ids, index, 'GT')
entries = table.concat(entries, ' ')
call('XADD', KEYS[4], '*', 'model', model, 'via', via, 'entries', entries, 'traces', ARGV[3])
return {entries, redis.call('TIME')}
