-- Look through a page of messages, newest first, without the index.
-- KEYS  stream
-- ARGV  where to start, as XREVRANGE takes it; names
-- Gives where to go on, or nil at the end; and the entry id and name of each message that has one of the names.

local start, wanted, found = ARGV[1], {}, {}
for i = 2, #ARGV do wanted[ARGV[i]] = true end
local function backwards(_, count) return redis.call('XREVRANGE', KEYS[1], start, '-', 'COUNT', count) end
local more = walk(backwards, false, {entries = 5000, bytes = 2 ^ 23}, function(entry)
  local name = index_name(entry[2])
  if name and wanted[name] then found[#found + 1] = {entry[1], name} end
  start = '(' .. entry[1]
end)
return {more and start, found}
