-- Take, keep or give up the lock that holds a model's examples and counts still.
-- KEYS  meta
-- ARGV  'take', 'keep' or 'release'; the holder, which is a JSON list of the keys it may leave behind; seconds
-- Gives nil on failure. Taking gives the previous holder if it died with the lock, else ''.

local now = tonumber(redis.call('TIME')[1])
local holder, expires = unpack(redis.call('HMGET', KEYS[1], 'locked_by', 'locked_until'))
local held = holder and tonumber(expires) > now

if ARGV[1] == 'release' then
  if holder == ARGV[2] then redis.call('HDEL', KEYS[1], 'locked_by', 'locked_until') end
  return ''
end
if ARGV[1] == 'take' and held or ARGV[1] == 'keep' and not (held and holder == ARGV[2]) then return nil end
redis.call('HSET', KEYS[1], 'locked_by', ARGV[2], 'locked_until', now + ARGV[3])
return holder or ''
