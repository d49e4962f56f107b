-- Index the ids of messages that have no verdict yet, so that feedback finds them. Publishing
-- indexes the rest.
-- KEYS  messages, id index, cursor
-- Gives whether there is more to do.

local messages, ids, cursor = KEYS[1], KEYS[2], KEYS[3]
if redis.call('EXISTS', messages) == 0 then return 0 end
local after, index = '0-0', {}

local function note(entry)
  local name = index_name(entry[2])
  if name then
    index[#index + 1] = entry_score(entry[1])
    index[#index + 1] = name
  end
  after = entry[1]
end

local oldest_pending
for _, flat in ipairs(redis.call('XINFO', 'GROUPS', messages)) do
  local group = as_table(flat)
  if group.name == GROUP then
    after = group['last-delivered-id']
    oldest_pending = redis.call('XPENDING', messages, GROUP, '-', '+', 1)[1]
  end
end
local reached = redis.call('GET', cursor) or '0-0'
if oldest_pending then after = oldest_pending[1] end
if is_before(reached, after) then
  local first = oldest_pending and redis.call('XRANGE', messages, after, after)[1]
  if first then note(first) end
else
  after = reached
end

local more = walk(range_of(messages), after, {entries = 5000, bytes = 8 * 2 ^ 20}, note)
call_sliced('ZADD', ids, index, 'GT')
if after ~= reached then redis.call('SET', cursor, after, 'EX', 60) end
return more and 1 or 0
