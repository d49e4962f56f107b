-- List a page of rejects, newest first, with long values cut short.
-- KEYS  rejects
-- ARGV  the entry id to start before, most entries

local found = {}
local function backwards(before, count) return redis.call('XREVRANGE', KEYS[1], '(' .. before, '-', 'COUNT', count) end
walk(backwards, ARGV[1], {entries = tonumber(ARGV[2]), bytes = 2 ^ 23}, function(entry)
  local fields = {}
  for i = 1, math.min(#entry[2], 40) do fields[i] = string.sub(entry[2][i], 1, 1024) end
  found[#found + 1] = {entry[1], fields}
end)
return found
