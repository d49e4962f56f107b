-- Replace examples and change the counts by the difference, all or nothing.
-- KEYS  meta, log, examples, applied, the stream for decisions, packed, then for K labels: K orders, K named counts
-- ARGV  JSON {format, tokenizer, salt, settings, labels, stamp, has_more, totals: {field: change}, sections: [length...],
--             receipt: {stream, previous, entry} or absent},
--       msgpack [[column number, names, changes]...], packed records, the former by key for the log or '', the decisions or '',
--       the receipt's outcomes or '', then sections: the id and version of each example that is replaced or dropped; the id and record of each that is
--       stored; the ids that are dropped; for each label, the ids that leave it; for each label, times and ids that join it
-- Gives the head before and the meta hash after; or 'locked'; or 'stale' if anything that the caller
-- read has changed since.

local meta_key, log, examples, applied, packed = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[6]
local records, logged, decisions, labels = ARGV[3], ARGV[4], ARGV[5], (#KEYS - 6) / 2
local given, meta = cjson.decode(ARGV[1]), as_table(redis.call('HGETALL', meta_key))
local receipt = given.receipt
local LOG_BYTES, LOG_BYTES_PER_FIELD, CHUNK_BYTES = given.has_more and 2 ^ 22 or 2 ^ 17, 4, 8192

if meta.locked_until and tonumber(meta.locked_until) > tonumber(redis.call('TIME')[1]) then return 'locked' end
if (meta.settings or '') ~= given.settings or tonumber(meta.format or 0) > tonumber(given.format)
    or (meta.tokenizer or given.tokenizer) ~= given.tokenizer or (meta.salt or given.salt) ~= given.salt
    or string.sub(given.labels, 1, #(meta.packed_labels or '')) ~= (meta.packed_labels or '') then
  return 'stale'
end
if receipt and (redis.call('HGET', applied, receipt.stream) or '') ~= receipt.previous then return 'stale' end
expect_type(log, 'stream')
expect_type(KEYS[5], 'stream')
for i = 6, #KEYS do expect_type(KEYS[i], i > 6 and i <= 6 + labels and 'zset' or 'hash') end

local VERSIONS, STORED, DROPPED, starts = 1, 2, 3, {7}
for n, length in ipairs(given.sections) do starts[n + 1] = starts[n] + length end

local function call_with(section, command, key)
  for first = starts[section], starts[section + 1] - 1, 4000 do
    redis.call(command, key, unpack(ARGV, first, math.min(first + 4000, starts[section + 1]) - 1))
  end
end

local ids, versions = {}, {}
for i = starts[VERSIONS], starts[STORED] - 1, 2 do versions[ARGV[i]] = ARGV[i + 1] end
for i = starts[STORED], starts[DROPPED] - 1, 2 do ids[#ids + 1] = ARGV[i] end
for i = starts[DROPPED], starts[DROPPED + 1] - 1 do ids[#ids + 1] = ARGV[i] end
for first = 1, #ids, 4000 do
  for n, old in ipairs(redis.call('HMGET', examples, unpack(ids, first, math.min(first + 3999, #ids)))) do
    if (old and string.sub(old, 1, VERSION_BYTES) or nil) ~= versions[ids[first + n - 1]] then return 'stale' end
  end
end
local columns = cmsgpack.unpack(ARGV[2])

-- Nothing below can fail.
call_with(STORED, 'HSET', examples)
call_with(DROPPED, 'HDEL', examples)
for label = 1, labels do
  call_with(DROPPED + label, 'ZREM', KEYS[6 + label])
  call_with(DROPPED + labels + label, 'ZADD', KEYS[6 + label])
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

for _, column in ipairs(columns) do add(KEYS[7 + labels + column[1]], column[2], column[3]) end
if records ~= '' then
  -- Small commits share a chunk, so that one read finds all of a small layer.
  local chunks = tonumber(meta.chunks or 0)
  local last = #records < CHUNK_BYTES and redis.call('HGET', packed, 'r' .. chunks)
  if not last or #last + #records > CHUNK_BYTES then last, chunks = '', chunks + 1 end
  redis.call('HSET', packed, 'r' .. chunks, last .. records)
  redis.call('HSET', meta_key, 'chunks', chunks)
  redis.call('HINCRBY', meta_key, 'recent_bytes', #records)
end
for name, change in pairs(given.totals) do add(meta_key, {name}, {change}) end
if decisions ~= '' then redis.call('XADD', KEYS[5], '*', 'decisions', decisions) end
if receipt then
  redis.call('HSET', applied, receipt.stream, receipt.entry, receipt.stream .. ':outcomes', ARGV[6])
end
if #ARGV == 6 then return {meta.head or '', redis.call('HGETALL', meta_key)} end

local head = next_head(meta.head, given.stamp)
redis.call('HSET', meta_key, 'format', given.format, 'tokenizer', given.tokenizer, 'head', head,
  'packed', meta.packed or given.stamp, 'packed_labels', given.labels)
if given.salt ~= '' and not meta.salt then redis.call('HSET', meta_key, 'salt', given.salt) end
if given.salt == '' then
  -- A small layer's hash tells all that scoring needs, so that one command reads it.
  local now, counts = as_table(redis.call('HGETALL', meta_key)), ''
  for label in string.gmatch(given.labels, '[^\n]+') do counts = counts .. (now['examples:' .. label] or 0) .. ',' end
  if now.chunks == '1' and not now.pages then
    redis.call('HSET', packed, 'examples', counts, 'whole', given.format .. ' ' .. given.tokenizer .. ' ' .. given.labels)
  else
    redis.call('HDEL', packed, 'examples', 'whole')
  end
end
if logged ~= '' then
  -- The log may grow with the model, since a copy that falls behind it must load the whole model; and while
  -- commits follow each other closely.
  local size = #logged + #records + 60
  local bytes, most = tonumber(meta.log_bytes or 0), LOG_BYTES + (meta.page_bytes or 0) / 6
  for i = 7 + labels, #KEYS do most = most + LOG_BYTES_PER_FIELD * redis.call('HLEN', KEYS[i]) end
  if redis.call('EXISTS', log) == 0 then bytes = 0 end
  while bytes > 0 and bytes + size > most do
    local oldest = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
    bytes = oldest and bytes - #oldest[2][4] - #(oldest[2][6] or '') - 60 or 0
    if oldest then redis.call('XDEL', log, oldest[1]) end
  end
  redis.call('XADD', log, head, 'after', meta.head or '', 'named', logged, 'packed', records)
  redis.call('HSET', meta_key, 'log_bytes', bytes + size)
end
return {meta.head or '', redis.call('HGETALL', meta_key)}
