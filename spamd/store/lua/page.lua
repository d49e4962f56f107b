-- A stream's next entries, up to a few megabytes.
-- KEYS  stream
-- ARGV  the entry to start after

local found = {}
walk(range_of(KEYS[1]), ARGV[1], {entries = 2000, bytes = 2 ^ 22}, function(entry) found[#found + 1] = entry end)
return found
