-- A stream's length and oldest entry, and how far behind each of its consumer groups is.
-- KEYS  stream
-- Gives the length, the oldest entry's id, and for each group: name, pending entries, the last delivered id, Redis' own
-- count of the unread, the oldest unfinished id, and for how many ms that has been pending.

local stream, groups = KEYS[1], {}
local length = redis.call('XLEN', stream)
if length == 0 then return {0, false, groups} end

for i, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  local group = as_table(flat)
  local delivered = group['last-delivered-id']
  local oldest = redis.call('XPENDING', stream, group.name, '-', '+', 1)[1] or range_of(stream)(delivered, 1)[1] or {}
  groups[i] = {group.name, group.pending, delivered, group.lag or 0, oldest[1] or false, oldest[3] or 0}
end
return {length, redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1][1], groups}
