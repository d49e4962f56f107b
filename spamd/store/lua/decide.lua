-- Publish the decisions of one entry of an outbox, unless that was done before.
-- KEYS  decisions, how far each outbox is relayed
-- ARGV  the outbox's name, its entry, model, recipient, then for each decision: id, label, cause, by

local last = redis.call('HGET', KEYS[2], ARGV[1])
if last and not is_before(last, ARGV[2]) then return 0 end
expect_type(KEYS[1], 'stream')
for i = 5, #ARGV, 4 do
  local fields = {'id', ARGV[i], 'model', ARGV[3], 'label', ARGV[i + 1], 'cause', ARGV[i + 2]}
  if ARGV[i + 3] ~= '' then fields[9], fields[10] = 'by', ARGV[i + 3] end
  if ARGV[4] ~= '' then fields[#fields + 1], fields[#fields + 2] = 'recipient', ARGV[4] end
  redis.call('XADD', KEYS[1], '*', unpack(fields))
end
return redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
