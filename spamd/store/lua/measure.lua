-- Count a page of entries and their bytes.
-- KEYS  stream
-- ARGV  the entry id to start after, most entries, most bytes
-- Gives the page's last entry id, its entries and bytes, whether more may follow, and the stream's first and last id.

local after, entries, bytes = ARGV[1], 0, 0
local budget = {entries = tonumber(ARGV[2]), bytes = tonumber(ARGV[3])}
local more = walk(range_of(KEYS[1]), after, budget, function(entry, size)
  after, entries, bytes = entry[1], entries + 1, bytes + size
end)
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1] or {'0-0'}
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1] or {'0-0'}
return {after, entries, bytes, more and 1 or 0, first[1], last[1]}
