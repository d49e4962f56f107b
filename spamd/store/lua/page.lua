-- A stream's next entries, up to some size.
-- KEYS  stream
-- ARGV  the entry to start after, most bytes

local found = {}
walk(range_of(KEYS[1]), ARGV[1], {entries = 2000, bytes = tonumber(ARGV[2])}, function(entry) found[#found + 1] = entry end)
return found
