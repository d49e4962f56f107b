-- Publish each verdict together with its acknowledgement, if its entry is still pending.
-- KEYS  messages, verdicts, id index, reply streams...
-- ARGV  JSON {row: [reply's place in KEYS or 0, more fields...]},
--       then for each row: entry, id, model, label, score, probability, unsure
-- Gives the rows that were no longer pending.

local messages, verdicts, ids = KEYS[1], KEYS[2], KEYS[3]
expect_type(verdicts, 'stream')
expect_type(ids, 'zset')
local extras, index, skipped, none = cjson.decode(ARGV[1]), {}, {}, {0}
local any_extras = next(extras)

for i = 2, #ARGV, 7 do
  local entry, id, model = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if redis.call('XACK', messages, GROUP, entry) == 1 then
    local extra = any_extras and extras[tostring((i - 2) / 7)] or none
    local fields = {
      'id', id, 'entry', entry, 'model', model, 'label', ARGV[i + 3], 'score', ARGV[i + 4],
      'probability', ARGV[i + 5], 'unsure', ARGV[i + 6], unpack(extra, 2),
    }
    redis.call('XADD', verdicts, '*', unpack(fields))
    if extra[1] > 0 then reply(KEYS[extra[1]], unpack(fields)) end
    if id ~= entry then
      index[#index + 1] = entry_score(entry)
      index[#index + 1] = model .. ':' .. id
    end
  else
    skipped[#skipped + 1] = (i - 2) / 7
  end
end
call_sliced('ZADD', ids, index, 'GT')
return skipped
