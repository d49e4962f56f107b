-- The messages that waiting feedback names by id alone.
-- KEYS  feedback
-- Gives each one's name and its feedback's entry id in turn; or nil if too much waits to tell.

local stream, start, wanted = KEYS[1], '-', {}
for _, flat in ipairs(redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'GROUPS', stream) or {}) do
  local group = as_table(flat)
  if group.name == GROUP then
    local pending = redis.call('XPENDING', stream, GROUP, '-', '+', 1)[1]
    start = pending and pending[1] or '(' .. group['last-delivered-id']
  end
end
local function read(after, count) return redis.call('XRANGE', stream, after and '(' .. after or start, '+', 'COUNT', count) end
local more = walk(read, false, {entries = 5000, bytes = 2 ^ 23}, function(entry)
  local fields, name = as_table(entry[2]), index_name(entry[2])
  if name and not fields.text and not fields.mail and (fields.features or '') == '' then
    wanted[#wanted + 1], wanted[#wanted + 2] = name, entry[1]
  end
end)
return not more and wanted
