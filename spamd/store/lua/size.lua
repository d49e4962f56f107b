-- The memory that a stream and its index take.
-- KEYS  stream [, its id index]
-- Gives the bytes of each; nil for the stream where MEMORY USAGE is denied.

-- Sizes vary a millionfold, so no sample will do for the stream. The index is uniform.
local stream = redis.pcall('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', 0) or 0
local index = KEYS[2] and redis.pcall('MEMORY', 'USAGE', KEYS[2], 'SAMPLES', 20) or 0
if type(index) ~= 'number' then index = 120 * redis.call('ZCOUNT', KEYS[2], '-inf', '+inf') end
return {type(stream) == 'number' and stream, index}
