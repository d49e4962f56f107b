-- A stream's length and oldest entry, and how far behind each of its consumer groups is.
-- KEYS  stream
-- Gives the length, the oldest entry's id, and for each group: name, unfinished entries, the oldest of them.

local stream, groups = KEYS[1], {}
local length = redis.call('XLEN', stream)
if length == 0 then return {0, false, groups} end

for i, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  local group = as_table(flat)
  local delivered, unread = group['last-delivered-id'], group.lag
  if not unread then
    -- Redis loses count after an XDEL. Counting stops early, so this is a lower bound.
    unread = 0
    walk(range_of(stream), delivered, {entries = 10000, bytes = 2 ^ 23}, function() unread = unread + 1 end)
  end
  local oldest = redis.call('XPENDING', stream, group.name, '-', '+', 1)[1] or range_of(stream)(delivered, 1)[1]
  groups[i] = {group.name, oldest and group.pending + math.min(unread, length) or 0, oldest and oldest[1] or false}
end
return {length, redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1][1], groups}
