-- Find the newest indexed message with each name.
-- KEYS  stream, its id index
-- ARGV  names
-- Gives the millisecond up to which entry ids may be ahead of the time when they were added; and an entry or nil for
-- each name, in order, until a few megabytes are reached.

local found, size = {}, 0
for i = 1, math.min(#ARGV, 1000) do
  found[i] = locate(KEYS[1], KEYS[2], ARGV[i]) or false
  size = size + (found[i] and size_of(found[i][2]) or 0)
  if size > 2 ^ 23 then break end
end
return {whole(ms_ahead(KEYS[1]) or math.floor((redis.call('ZSCORE', KEYS[2], AHEAD) or 0) / 1000)), found}
