-- Take the next batch: first the consumer's pending entries, then new ones. Only a script can stop at a size.
-- KEYS  stream [, the lease if it has a holder, or else a model's meta]
-- ARGV  consumer, most entries, most bytes, largest entry, the pending entry to start after,
--       take new (0/1), lease holder or '', lease ms, the names of the wanted fields with spaces between,
--       whether the caller still has a batch in hand (0/1)
-- Gives nil while another worker holds the lease. Else: whether more may wait, how many entries were pending,
-- how many pending ones someone had deleted, the model's stamps, the entry ids with spaces between, and the columns:
-- the sizes of entries that are too large, which come without their large values, then each field's values.
-- A column that no entry has is empty. Redis sends columns much faster than a table for each entry.

local stream, consumer, holder = KEYS[1], ARGV[1], ARGV[7]
local lease, meta = holder ~= '' and KEYS[2], holder == '' and KEYS[2]
local budget, largest = {entries = tonumber(ARGV[2]), bytes = tonumber(ARGV[3])}, tonumber(ARGV[4])
if lease and (redis.call('GET', lease) or holder) ~= holder then return nil end

local function read(after, count)
  local found = redis.call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', stream, after)
  return found and found[1][2] or {}
end

local entries, sizes, by_name, taken, lost = {}, {}, {}, 0, 0
local columns = {sizes}
for name in string.gmatch(ARGV[9], '%S+') do
  by_name[name] = {}
  columns[#columns + 1] = by_name[name]
end

local function take(entry, size)
  local flat = entry[2]
  if not flat then
    lost = lost + redis.call('XACK', stream, GROUP, entry[1])
    return
  end
  taken = taken + 1
  entries[taken] = entry[1]
  if size > largest then
    sizes[taken] = size
    for i, value in ipairs(flat) do
      if #value > 1024 then flat[i] = '' end
    end
  end
  for i = 1, #flat, 2 do
    local column = by_name[flat[i]]
    if column then column[taken] = flat[i + 1] end
  end
end

local more = walk(read, ARGV[5], budget, take)
local pending = taken
if not more and ARGV[6] == '1' then
  more = walk(function(_, count) return read('>', count) end, '0', budget, take)
end
if lease and (taken > 0 or ARGV[10] == '1') then
  redis.call('SET', lease, holder, 'PX', ARGV[8])
elseif lease and redis.call('EXISTS', lease) == 1 then
  redis.call('DEL', lease)
end
for _, column in ipairs(columns) do
  for i = 1, next(column) and taken or 0 do column[i] = column[i] or false end -- a reply ends at the first nil
end
local stamps = meta and redis.pcall('HMGET', meta, 'head', 'rules', 'floods') or {}
return {more and 1 or 0, pending, lost, stamps.err and {} or stamps, table.concat(entries, ' '), columns}
