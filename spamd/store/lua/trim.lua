-- Drop a stream's oldest finished entries: those past an age, and some more if it is too large.
-- What any consumer group has not read or has pending, and what waiting feedback names, always stays.
-- KEYS  stream [, its id index]
-- ARGV  the entry id before which entries are too old, how many entries must go in any case,
--       is spamd's group needed (0/1), check the index even if nothing is dropped (0/1),
--       the entry id from which all stay, then what wanted.lua gave
-- Gives how many were dropped, and whether a call's share of work ran out.

local stream, ids, MOST = KEYS[1], KEYS[2], 10000
local floor, read_by_spamd = ARGV[5], false
for _, flat in ipairs(redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'GROUPS', stream) or {}) do
  local group = as_table(flat)
  local pending = redis.call('XPENDING', stream, group.name, '-', '+', 1)[1]
  local ms, sequence = string.match(group['last-delivered-id'], '(%d+)-(%d+)')
  local unread = #sequence < 15 and ms .. '-' .. string.format('%d', sequence + 1) or group['last-delivered-id']
  for _, unfinished in ipairs({unread, pending and pending[1]}) do
    if is_before(unfinished, floor) then floor = unfinished end
  end
  read_by_spamd = read_by_spamd or group.name == GROUP
end
if ARGV[3] == '1' and not read_by_spamd then floor = '0-0' end
for i = 6, floor == '0-0' and 0 or #ARGV, 2 do
  local entry = locate(stream, ids, ARGV[i])
  -- If the id was used again after the feedback, that may mean any message before.
  local needed = entry and (ms_of(entry[1]) > ms_of(ARGV[i + 1]) and '0-0' or entry[1])
  if needed and is_before(needed, floor) then floor = needed end
end
local ahead = ids and ms_ahead(stream)
if ahead then redis.call('ZADD', ids, whole(ahead * 1000 + 999), AHEAD) end

-- Whole nodes go first, which Redis can bound. What is then left to drop lies in one small node.
local too_old = is_before(ARGV[1], floor) and ARGV[1] or floor
local dropped = redis.call('XTRIM', stream, 'MINID', '~', too_old, 'LIMIT', MOST)
local more = dropped > MOST / 2
if not more then dropped = dropped + redis.call('XTRIM', stream, 'MINID', too_old) end

local excess = tonumber(ARGV[2]) - dropped
if excess > 0 and not more and floor ~= '0-0' then
  local gone = redis.call('XTRIM', stream, 'MINID', '~', floor, 'LIMIT', math.min(excess, MOST))
  more = excess > MOST and gone > 0
  if not more and gone < excess then
    local rest = redis.call('XRANGE', stream, '-', '(' .. floor, 'COUNT', math.min(excess - gone, 1000))
    if #rest > 0 then gone = gone + redis.call('XTRIM', stream, 'MAXLEN', redis.call('XLEN', stream) - #rest) end
  end
  dropped = dropped + gone
end

if ids and (dropped > 0 or ARGV[4] == '1') then
  local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local lowest = first and tonumber(entry_score(first[1]))
  local later = first and redis.call('XRANGE', stream, whole(ms_of(first[1]) + 1), '+', 'COUNT', 1)[1]
  if later then lowest = math.min(lowest, tonumber(entry_score(later[1]))) end
  local stale = redis.call('ZCOUNT', ids, '-inf', first and '(' .. whole(lowest) or '+inf')
  if stale > 0 then redis.call('ZREMRANGEBYRANK', ids, 0, math.min(stale, MOST) - 1) end
  more = more or stale > MOST
end
return {dropped, more and 1 or 0}
