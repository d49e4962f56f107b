-- Delete one entry. If a consumer group has not finished it, a substitute is added: to the same
-- stream, or else to a reply stream.
-- KEYS  stream, the substitute's stream [, the stream's lease]
-- ARGV  entry, the substitute's fields, if there is one
-- Gives whether it was there, or nil while a worker may be learning it.

local stream, entry, unfinished = KEYS[1], ARGV[1], false
if redis.call('EXISTS', stream) == 0 then return 0 end
if KEYS[3] and redis.call('EXISTS', KEYS[3]) == 1 and redis.pcall('XPENDING', stream, GROUP, entry, entry, 1)[1] then
  return nil
end
for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  local group = as_table(flat)
  unfinished = redis.call('XACK', stream, group.name, entry) == 1 or is_before(group['last-delivered-id'], entry) or unfinished
end
local deleted = redis.call('XDEL', stream, entry)
if deleted == 1 and unfinished and ARGV[2] then
  if KEYS[2] == stream then redis.call('XADD', stream, '*', unpack(ARGV, 2)) else reply(KEYS[2], unpack(ARGV, 2)) end
end
return deleted
