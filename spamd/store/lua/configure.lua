-- Store a model's settings, if the model is still as the caller saw it when it checked them.
-- KEYS  meta, log
-- ARGV  the head that was seen, stamp, settings, format
-- Gives whether they were stored.

local head = redis.call('HGET', KEYS[1], 'head')
if (head or '') ~= ARGV[1] then return 0 end
-- A head that no log entry leads to makes every copy load again.
redis.call('UNLINK', KEYS[2])
redis.call('HSET', KEYS[1], 'settings', ARGV[3], 'format', ARGV[4], 'log_bytes', 0, 'head', next_head(head, ARGV[2]))
return 1
