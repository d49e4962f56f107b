-- Write new pages of packed counts aside. With the last, they replace the old pages and the records that were merged.
-- KEYS  meta, packed, the pages aside
-- ARGV  the stamp of the old pages, the new stamp, how many calls came before;
--       in the last call, else '': the pages' number and bytes, and the chunks merged with the last one's bytes and SHA-1;
--       then for each page: number, records
-- Gives 0 if another process is merging or has merged, or if a failover has lost an earlier call.

local meta_key, packed, aside, stamp = KEYS[1], KEYS[2], KEYS[3], ARGV[2]
local meta, now = as_table(redis.call('HGETALL', meta_key)), tonumber(redis.call('TIME')[1])
local calls, CLAIM_SECONDS = tonumber(ARGV[3]), 5

if meta.packed ~= ARGV[1] then return 0 end
expect_type(packed, 'hash')
if calls == 0 then
  if meta.merged_by and tonumber(meta.merged_until) > now then return 0 end
  redis.call('UNLINK', aside)
elseif meta.merged_by ~= stamp .. ' ' .. calls then
  return 0
end
local pages = {}
for i = 9, #ARGV do pages[i - 8] = ARGV[i] end
call_sliced('HSET', aside, pages)
if ARGV[4] == '' then
  redis.call('HSET', meta_key, 'merged_by', stamp .. ' ' .. (calls + 1), 'merged_until', now + CLAIM_SECONDS)
  return 1
end

redis.call('HDEL', meta_key, 'merged_by', 'merged_until')
local merged, merged_bytes, chunks, bytes = tonumber(ARGV[6]), tonumber(ARGV[7]), 0, 0
for n = merged, tonumber(meta.chunks or 0) do
  local chunk = redis.call('HGET', packed, 'r' .. n) or ''
  if n == merged then
    -- After a failover, Redis may lack records that were merged.
    if redis.sha1hex(string.sub(chunk, 1, merged_bytes)) ~= ARGV[8] then break end
    chunk, merged = string.sub(chunk, merged_bytes + 1), nil
  end
  if chunk ~= '' then
    chunks, bytes = chunks + 1, bytes + #chunk
    redis.call('HSET', aside, 'r' .. chunks, chunk)
  end
end
if merged then
  redis.call('UNLINK', aside)
  return 0
end
redis.call('UNLINK', packed)
if redis.call('EXISTS', aside) == 1 then redis.call('RENAME', aside, packed) end
redis.call('HSET', meta_key, 'packed', stamp)
for field, value in pairs({pages = tonumber(ARGV[4]), page_bytes = tonumber(ARGV[5]), chunks = chunks, recent_bytes = bytes}) do
  if value > 0 then redis.call('HSET', meta_key, field, value) else redis.call('HDEL', meta_key, field) end
end
return 1
