-- Put a model that was built aside in the place of the live one, whole.
-- KEYS  live meta, built meta, then pairs of a live key and the built key that replaces it
-- ARGV  the lock's holder, stamp, settings, format, the settings that were seen
-- Gives whether the lock was still held.

local live = as_table(redis.call('HGETALL', KEYS[1]))
if live.locked_by ~= ARGV[1] or tonumber(live.locked_until) <= tonumber(redis.call('TIME')[1])
    or (live.settings or '') ~= ARGV[5] then
  return 0
end
for i = 1, #KEYS, 2 do
  -- UNLINK frees a large hash in the background. RENAME alone would do it here.
  redis.call('UNLINK', KEYS[i])
  if redis.call('EXISTS', KEYS[i + 1]) == 1 then redis.call('RENAME', KEYS[i + 1], KEYS[i]) end
end
redis.call('HSET', KEYS[1], 'settings', ARGV[3], 'format', ARGV[4], 'head', next_head(live.head, ARGV[2]))
for _, stamp in ipairs({'rules', 'floods'}) do
  if live[stamp] then redis.call('HSET', KEYS[1], stamp, live[stamp]) end
end
return 1
