-- Find retained messages by id. A message without one goes by its entry id.
-- KEYS  stream, its id index
-- ARGV  model, then for each message: id, the time in ms by which it was added
-- Gives an entry or nil for each, in order, until a few megabytes are reached.

local stream, ids, model = KEYS[1], KEYS[2], ARGV[1]
local found, budget = {}, {entries = 20000, bytes = 8 * 2 ^ 20}

local function newest_named(name, last, first, most)
  local match
  local function backwards(before, count)
    return match and {} or redis.call('XREVRANGE', stream, before and '(' .. before or last, first, 'COUNT', count)
  end
  local own = {entries = most, bytes = 8 * 2 ^ 20}
  local gave_up = walk(backwards, false, own, function(entry)
    if not match and index_name(entry[2]) == name then match = entry end
  end)
  budget.entries = budget.entries - (most - own.entries)
  return match, gave_up
end

local function find(id, added_by)
  local name = model .. ':' .. id
  local score = redis.call('ZSCORE', ids, name)
  if score then
    score = string.format('%04.0f', tonumber(score))
    local ms, sequence = string.sub(score, 1, -4), tonumber(string.sub(score, -3))
    -- If the id was used again after the feedback was sent, the feedback means the one before.
    if tonumber(ms) > tonumber(added_by) then
      local earlier, gave_up = newest_named(name, added_by, '-', 10000)
      if earlier or gave_up then return earlier end
    end
    local first = ms .. '-' .. sequence
    return (newest_named(name, sequence < 999 and first or ms, first, 100000))
  end
  if #id < 34 and string.match(id, '^%d+%-%d+$') then
    local entry = redis.pcall('XRANGE', stream, id, id)[1]
    local fields = entry and as_table(entry[2])
    return entry and (fields.id or '') == '' and model_of(fields) == model and entry
  end
end

for i = 2, #ARGV, 2 do
  local entry = find(ARGV[i], ARGV[i + 1])
  found[#found + 1] = entry or false
  budget.bytes = budget.bytes - (entry and size_of(entry[2]) or 0)
  if budget.bytes <= 0 or budget.entries <= 0 then break end
end
return found
