-- Add to the counters, and keep a copy of them from the start of every few seconds, and of each day, in which they changed.
-- KEYS  counters, history, days
-- ARGV  the step's seconds, then pairs of a name and what to add

local now = tonumber(redis.call('TIME')[1])

local function keep_copy(stream, seconds, kept)
  local step = string.format('%d-1', (now - now % seconds) * 1000)
  local last = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
  if last and not is_before(last[1], step) then return end
  local copy = {'[""]', 0} -- an entry cannot be empty
  for name, count in pairs(as_table(redis.call('HGETALL', KEYS[1]))) do
    if #copy < 4000 and not string.find(name, '^%["latency') then copy[#copy + 1], copy[#copy + 2] = name, count end
  end
  redis.call('XADD', stream, 'MAXLEN', '~', kept, step, unpack(copy))
end

keep_copy(KEYS[2], tonumber(ARGV[1]), 20000) -- a little over a day
keep_copy(KEYS[3], 86400, 40)
for i = 2, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) end
