-- Run commands as one, if a hash's version is still the one that the caller read.
-- KEYS  that hash, then the commands' keys
-- ARGV  the version or '*' for any, JSON [[command, its key's place in KEYS, how many arguments]...], the arguments
-- Gives whether they ran.

if ARGV[1] ~= '*' and (redis.call('HGET', KEYS[1], 'version') or '') ~= ARGV[1] then return 0 end
local steps, at = cjson.decode(ARGV[2]), 3
local TYPES = {H = 'hash', Z = 'zset', X = 'stream'}
for _, step in ipairs(steps) do expect_type(KEYS[step[2]], TYPES[string.sub(step[1], 1, 1)]) end
for _, step in ipairs(steps) do
  redis.call(step[1], KEYS[step[2]], unpack(ARGV, at, at + step[3] - 1))
  at = at + step[3]
end
return 1
