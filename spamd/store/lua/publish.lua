-- Publish verdicts. One on a stream's message comes together with its acknowledgement, and only if
-- its entry is still pending. One from a listener comes together with the document that was read.
-- KEYS  messages or scored, verdicts, the former's id index, reply streams...
-- ARGV  model, the listener's name or '', JSON {row: [reply's place in KEYS or 0, recipient, more fields...]},
--       then for each row: entry or document, id, label, score, probability, unsure
-- Gives each row's entry id, or nil if it was no longer pending; and the time.

local source, verdicts, ids, model, via = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
expect_type(verdicts, 'stream')
expect_type(ids, 'zset')
local extras, index, entries = cjson.decode(ARGV[3]), {}, {}
local any_extras, no_extra = next(extras), {0, ''}

for i = 4, #ARGV, 6 do
  local entry, id, row = ARGV[i], ARGV[i + 1], #entries
  local extra = any_extras and extras[tostring(row)] or no_extra
  if via ~= '' then
    entry = redis.call('XADD', source, '*', 'id', id, 'model', model, 'recipient', extra[2], 'document', entry)
  elseif redis.call('XACK', source, GROUP, entry) == 0 then
    entry = false
  end
  entries[row + 1] = entry
  if entry then
    local fields = {
      'id', id, 'entry', entry, 'model', model, 'label', ARGV[i + 2], 'score', ARGV[i + 3],
      'probability', ARGV[i + 4], 'unsure', ARGV[i + 5], unpack(extra, 3),
    }
    if via ~= '' then fields[#fields + 1], fields[#fields + 2] = 'via', via end
    redis.call('XADD', verdicts, '*', unpack(fields))
    if extra[1] > 0 then reply(KEYS[extra[1]], unpack(fields)) end
    if id ~= entry then index[#index + 1], index[#index + 2] = entry_score(entry), model .. ':' .. id end
  end
end
call_sliced('ZADD', ids, index, 'GT')
return {entries, redis.call('TIME')}
