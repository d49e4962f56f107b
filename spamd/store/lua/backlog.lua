-- How many entries of an input stream are unread or pending, and the oldest of them.
-- KEYS  stream

local stream = KEYS[1]
local length = redis.call('XLEN', stream)
if length == 0 then return {0, false} end

local delivered, unread, pending = '0-0', length, 0
for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  local group = as_table(flat)
  if group.name == GROUP then delivered, unread, pending = group['last-delivered-id'], group.lag, group.pending end
end
if not unread then
  -- Redis loses count after an XDEL. Counting stops early, so this is a lower bound.
  unread = 0
  walk(range_of(stream), delivered, {entries = 10000, bytes = 2 ^ 23}, function() unread = unread + 1 end)
end
local oldest = pending > 0 and redis.call('XPENDING', stream, GROUP, '-', '+', 1)[1] or range_of(stream)(delivered, 1)[1]
return {oldest and pending + math.min(unread, length) or 0, oldest and oldest[1] or false}
