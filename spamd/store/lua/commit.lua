-- Replace examples and change the counts by the difference, all or nothing.
-- KEYS  meta, log, examples, applied, then for K labels: K orders, K plain counts, K surprises
-- ARGV  JSON {format, tokenizer, settings, stamp, logged, totals: {field: change},
--             receipt: {stream, previous, entry, outcomes} or absent},
--       msgpack [[column number, names, changes]...],
--       then for each example: id, old version, old label number, record, label number, time
-- Gives 'done', 'locked', or 'stale' if anything that the caller read has changed since.

local meta_key, log, examples, applied = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local labels = (#KEYS - 4) / 3
local given, meta = cjson.decode(ARGV[1]), as_table(redis.call('HGETALL', meta_key))
local receipt = given.receipt
local LOG_BYTES, LOG_BYTES_PER_FIELD = 2 ^ 21, 4

if meta.locked_until and tonumber(meta.locked_until) > tonumber(redis.call('TIME')[1]) then return 'locked' end
if (meta.settings or '') ~= given.settings or (meta.format or given.format) ~= given.format
    or (meta.tokenizer or given.tokenizer) ~= given.tokenizer then
  return 'stale'
end
if receipt and (redis.call('HGET', applied, receipt.stream) or '') ~= receipt.previous then return 'stale' end
expect_type(log, 'stream')

local writes = {}
local function planned(command, key)
  writes[#writes + 1] = {command, key, {}}
  return writes[#writes][3]
end

local function read_fields(key, names)
  local values = {}
  for first = 1, #names, 4000 do
    for i, value in ipairs(redis.call('HMGET', key, unpack(names, first, math.min(first + 3999, #names)))) do
      values[first + i - 1] = value
    end
  end
  return values
end

local ids, unlisted, listed = {}, {}, {}
for i = 3, #ARGV, 6 do ids[#ids + 1] = ARGV[i] end
for label = 1, labels do
  expect_type(KEYS[4 + label], 'zset')
  unlisted[tostring(label)] = planned('ZREM', KEYS[4 + label])
  listed[tostring(label)] = planned('ZADD', KEYS[4 + label])
end
local dropped, stored = planned('HDEL', examples), planned('HSET', examples)
for n, old in ipairs(read_fields(examples, ids)) do
  local id, version, old_label, record, label, time = unpack(ARGV, 6 * n - 3, 6 * n + 2)
  if string.sub(old or '', 1, 8) ~= version then return 'stale' end
  if old and old_label ~= label then table.insert(unlisted[old_label], id) end
  if record == '' then
    dropped[#dropped + 1] = id
  else
    local order = listed[label]
    stored[#stored + 1], stored[#stored + 2] = id, record
    order[#order + 1], order[#order + 2] = time, id
  end
end

-- Writing a number as text is the slow part of the loop below, and most counts are small.
local as_text = setmetatable({}, {__index = function(texts, number)
  texts[number] = string.format('%d', number)
  return texts[number]
end})

local function add(key, names, changes)
  local zeroed, changed, size = planned('HDEL', key), planned('HSET', key), 0
  for i, old in ipairs(read_fields(key, names)) do
    local count = (old or 0) + changes[i]
    if count > 0 then
      changed[size + 1], changed[size + 2], size = names[i], as_text[count], size + 2
    else
      zeroed[#zeroed + 1] = names[i]
    end
  end
end

for _, column in ipairs(cmsgpack.unpack(ARGV[2])) do add(KEYS[5 + labels + column[1]], column[2], column[3]) end
local total_names, total_changes = {}, {}
for name, change in pairs(given.totals) do
  total_names[#total_names + 1], total_changes[#total_changes + 1] = name, change
end
add(meta_key, total_names, total_changes)

for _, write in ipairs(writes) do call_sliced(write[1], write[2], write[3]) end
if receipt then
  redis.call('HSET', applied, receipt.stream, receipt.entry, receipt.stream .. ':outcomes', receipt.outcomes)
end
if #ids == 0 then return 'done' end

local head = next_head(meta.head, given.stamp)
redis.call('HSET', meta_key, 'format', given.format, 'tokenizer', given.tokenizer, 'head', head)
if given.logged then
  -- The log may grow with the model, since a copy that falls behind it must load the whole model.
  local bytes, most = tonumber(meta.log_bytes or 0), LOG_BYTES
  for i = 5 + labels, #KEYS do most = most + LOG_BYTES_PER_FIELD * redis.call('HLEN', KEYS[i]) end
  if not meta.head then redis.call('UNLINK', log) end
  while bytes > most do
    local oldest = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
    bytes = oldest and bytes - #oldest[2][4] - 50 or 0
    if oldest then redis.call('XDEL', log, oldest[1]) end
  end
  redis.call('XADD', log, head, 'after', meta.head or '', 'changes', ARGV[2])
  redis.call('HSET', meta_key, 'log_bytes', bytes + #ARGV[2] + 50)
end
return 'done'
