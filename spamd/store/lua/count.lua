-- Add to the counters, and keep a copy of them from the start of every few seconds in which they changed.
-- KEYS  counters, history
-- ARGV  the step's seconds, then pairs of a name and what to add

local STEP_SECONDS, KEPT = tonumber(ARGV[1]), 20000 -- a little over a day
local now = tonumber(redis.call('TIME')[1])
local step = string.format('%d-1', (now - now % STEP_SECONDS) * 1000)
local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
if not last or is_before(last[1], step) then
  local copy = {'[""]', 0} -- an entry cannot be empty
  for name, count in pairs(as_table(redis.call('HGETALL', KEYS[1]))) do
    if #copy < 4000 and not string.find(name, '^%["latency') then copy[#copy + 1], copy[#copy + 2] = name, count end
  end
  redis.call('XADD', KEYS[2], 'MAXLEN', '~', KEPT, step, unpack(copy))
end
for i = 2, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) end
