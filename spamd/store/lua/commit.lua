-- Replace examples and change the counts by the difference, all or nothing.
-- KEYS  meta, log, examples, applied, the stream for decisions, then for K labels: K orders, K plain counts, K surprises
-- ARGV  JSON {format, tokenizer, salt, settings, stamp, totals: {field: change},
--             receipt: {stream, previous, entry, outcomes} or absent},
--       msgpack [[column number, names, changes]...], the log's entry or '', the decisions or '',
--       then for each example: id, old version, old label number, record, label number, time
-- Gives the head before and the meta hash after; or 'locked'; or 'stale' if anything that the caller
-- read has changed since.

local meta_key, log, examples, applied = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local labels = (#KEYS - 5) / 3
local given, meta = cjson.decode(ARGV[1]), as_table(redis.call('HGETALL', meta_key))
local receipt = given.receipt
local LOG_BYTES, LOG_BYTES_PER_FIELD = 2 ^ 21, 4

if meta.locked_until and tonumber(meta.locked_until) > tonumber(redis.call('TIME')[1]) then return 'locked' end
if (meta.settings or '') ~= given.settings or tonumber(meta.format or 0) > tonumber(given.format)
    or (meta.tokenizer or given.tokenizer) ~= given.tokenizer or (meta.salt or given.salt) ~= given.salt then
  return 'stale'
end
if receipt and (redis.call('HGET', applied, receipt.stream) or '') ~= receipt.previous then return 'stale' end
expect_type(log, 'stream')
expect_type(KEYS[5], 'stream')
for i = 6, #KEYS do expect_type(KEYS[i], i <= 5 + labels and 'zset' or 'hash') end

local ids = {}
for i = 5, #ARGV, 6 do ids[#ids + 1] = ARGV[i] end
local dropped, stored, unlisted, listed = {}, {}, {}, {}
for label = 1, labels do unlisted[tostring(label)], listed[tostring(label)] = {}, {} end
for n, old in ipairs(#ids > 0 and redis.call('HMGET', examples, unpack(ids)) or {}) do
  local id, version, old_label, record, label, time = unpack(ARGV, 6 * n - 1, 6 * n + 4)
  if (old and string.sub(old, 1, VERSION_BYTES) or '') ~= version then return 'stale' end
  if old and old_label ~= label then table.insert(unlisted[old_label], id) end
  if record == '' then
    dropped[#dropped + 1] = id
  else
    local order = listed[label]
    stored[#stored + 1], stored[#stored + 2] = id, record
    order[#order + 1], order[#order + 2] = time, id
  end
end
local columns = cmsgpack.unpack(ARGV[2])

-- Nothing below can fail.
call_sliced('HDEL', examples, dropped)
call_sliced('HSET', examples, stored)
for label = 1, labels do
  call_sliced('ZREM', KEYS[5 + label], unlisted[tostring(label)])
  call_sliced('ZADD', KEYS[5 + label], listed[tostring(label)])
end

-- Redis is slow to write a number as text, and most changes are small.
local as_text = setmetatable({}, {__index = function(texts, number)
  texts[number] = string.format('%d', number)
  return texts[number]
end})

local function add(key, names, changes)
  local call = redis.pcall
  for i = 1, #names do
    local count = call('HINCRBY', key, names[i], as_text[changes[i]])
    -- A field that someone spoilt is dropped too, and `spamd check` finds it.
    if type(count) ~= 'number' or count <= 0 then call('HDEL', key, names[i]) end
  end
end

for _, column in ipairs(columns) do add(KEYS[6 + labels + column[1]], column[2], column[3]) end
for name, change in pairs(given.totals) do add(meta_key, {name}, {change}) end
if ARGV[4] ~= '' then redis.call('XADD', KEYS[5], '*', 'decisions', ARGV[4]) end
if receipt then
  redis.call('HSET', applied, receipt.stream, receipt.entry, receipt.stream .. ':outcomes', receipt.outcomes)
end
if #ids == 0 then return {meta.head or '', redis.call('HGETALL', meta_key)} end

local head = next_head(meta.head, given.stamp)
redis.call('HSET', meta_key, 'format', given.format, 'tokenizer', given.tokenizer, 'head', head)
if given.salt ~= '' and not meta.salt then redis.call('HSET', meta_key, 'salt', given.salt) end
if ARGV[3] ~= '' then
  -- The log may grow with the model, since a copy that falls behind it must load the whole model.
  local bytes, most = tonumber(meta.log_bytes or 0), LOG_BYTES
  for i = 6 + labels, #KEYS do most = most + LOG_BYTES_PER_FIELD * redis.call('HLEN', KEYS[i]) end
  if not meta.salt then redis.call('UNLINK', log) end
  if redis.call('EXISTS', log) == 0 then bytes = 0 end
  while bytes > most do
    local oldest = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
    bytes = oldest and bytes - #oldest[2][4] - 50 or 0
    if oldest then redis.call('XDEL', log, oldest[1]) end
  end
  redis.call('XADD', log, head, 'after', meta.head or '', 'changes', ARGV[3])
  redis.call('HSET', meta_key, 'log_bytes', bytes + #ARGV[3] + 50)
end
return {meta.head or '', redis.call('HGETALL', meta_key)}
