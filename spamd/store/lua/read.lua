-- Take the next batch: first the consumer's pending entries, then new ones.
-- KEYS  stream [, lease]
-- ARGV  consumer, most entries, most bytes, largest entry, the pending entry to start after,
--       take new (0/1), lease holder, lease ms
-- Gives nil while another worker holds the lease. Else: whether more may wait, how many entries were
-- pending, how many pending ones someone had deleted, and the entries. An entry that is too large
-- comes without its large values and with its size.

local stream, lease, consumer, holder = KEYS[1], KEYS[2], ARGV[1], ARGV[7]
local budget, largest = {entries = tonumber(ARGV[2]), bytes = tonumber(ARGV[3])}, tonumber(ARGV[4])
if lease and (redis.call('GET', lease) or holder) ~= holder then return nil end

local function read(after, count)
  local found = redis.call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', stream, after)
  return found and found[1][2] or {}
end

local batch, lost = {}, 0
local function take(entry, size)
  if not entry[2] then
    lost = lost + redis.call('XACK', stream, GROUP, entry[1])
    return
  end
  if size > largest then
    for i, value in ipairs(entry[2]) do
      if #value > 1024 then entry[2][i] = '' end
    end
    entry[3] = size
  end
  batch[#batch + 1] = entry
end

local more = walk(read, ARGV[5], budget, take)
local pending = #batch
if not more and ARGV[6] == '1' then
  more = walk(function(_, count) return read('>', count) end, '0', budget, take)
end
if lease and #batch > 0 then
  redis.call('SET', lease, holder, 'PX', ARGV[8])
elseif lease and redis.call('EXISTS', lease) == 1 then
  redis.call('DEL', lease)
end
return {more and 1 or 0, pending, lost, batch}
