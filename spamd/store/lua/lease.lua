-- Take, keep or give up a lease.
-- KEYS  lease
-- ARGV  holder, milliseconds or 0 to give it up
-- Gives nil while another holds it; else whether this holder had it already.

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return nil end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return holder and 1 or 0
