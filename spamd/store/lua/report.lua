-- A worker says that it is alive, also when Redis is full. Those that have gone silent are dropped.
-- KEYS  workers
-- ARGV  its name, for how many seconds that holds

local now = tonumber(redis.call('TIME')[1])
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
