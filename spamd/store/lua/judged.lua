-- The messages that verdicts were given on.
-- KEYS  messages, their id index, scored, their id index
-- ARGV  for each verdict: its message's place in KEYS, entry, name in the index
-- Gives each one's fields, or nil if it was trimmed or its id was used again; until a few megabytes are reached.

local found, size = {}, 0
for i = 1, #ARGV, 3 do
  local entry, name = ARGV[i + 1], ARGV[i + 2]
  local newest = math.max(redis.call('ZSCORE', KEYS[2], name) or 0, redis.call('ZSCORE', KEYS[4], name) or 0)
  local message = newest <= tonumber(entry_score(entry)) and redis.call('XRANGE', KEYS[tonumber(ARGV[i])], entry, entry)[1]
  found[#found + 1] = message and message[2] or false
  size = size + (message and size_of(message[2]) or 0)
  if size > 2 ^ 22 then break end
end
return found
