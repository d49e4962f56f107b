-- Put before every script, after the constants of scripts.py.
-- Lua has no rollback, so scripts check all they can before they write.

local function expect_type(key, wanted)
  local found = redis.call('TYPE', key).ok
  if found ~= wanted and found ~= 'none' then
    error({err = 'WRONGTYPE ' .. key .. ' is a ' .. found .. ', not a ' .. wanted .. '. Rename or delete it'})
  end
end

local function as_table(flat)
  local found = {}
  for i = 1, #flat, 2 do found[flat[i]] = flat[i + 1] end
  return found
end

local function size_of(flat)
  local size = 0
  for i = 1, #flat do size = size + #flat[i] end
  return size
end

-- Call a variadic command in slices, since unpack fails near 8,000 values.
local function call_sliced(command, key, values, option)
  for first = 1, #values, 4000 do
    local last = math.min(first + 3999, #values)
    if option then
      redis.call(command, key, option, unpack(values, first, last))
    else
      redis.call(command, key, unpack(values, first, last))
    end
  end
end

local function reply(key, ...)
  -- A reply key of the wrong type is its owner's loss alone.
  if not redis.pcall('XADD', key, 'MAXLEN', '~', 100000, '*', ...).err then redis.call('EXPIRE', key, 60) end
end

local PADDINGS = {'00', '0', ''}

-- An entry id as a score that a double holds exactly: a thousand times its milliseconds, plus its sequence.
local function entry_score(entry)
  local dash = string.find(entry, '-', 1, true)
  local ms, sequence, padding = string.sub(entry, 1, dash - 1), string.sub(entry, dash + 1), PADDINGS[#entry - dash]
  return padding and ms .. padding .. sequence or string.format('%.0f', ms * 1000 + sequence)
end

local function is_before(a, b)
  local a_ms, a_sequence = string.match(a, '(%d+)-(%d+)')
  local b_ms, b_sequence = string.match(b, '(%d+)-(%d+)')
  if a_ms == b_ms then return tonumber(a_sequence) < tonumber(b_sequence) end
  return tonumber(a_ms) < tonumber(b_ms)
end

-- A stream tells nothing of an entry's size before it is read. So walk in short steps, and in
-- single ones among large entries. read(after, count) gives entries; visit(entry, size) takes each.
-- Returns whether a limit, not the end, stopped the walk.
local function walk(read, after, budget, visit)
  local step = 1
  while budget.entries > 0 and budget.bytes > 0 do
    local wanted = math.min(step, budget.entries)
    local entries = read(after, wanted)
    step = math.min(2 * step, 16)
    for _, entry in ipairs(entries) do
      local size = entry[2] and size_of(entry[2]) or 0
      if budget.bytes <= 0 then return true end
      if size > 16384 then step = 1 elseif size > 512 then step = math.min(step, 8) end
      budget.entries, budget.bytes, after = budget.entries - 1, budget.bytes - size, entry[1]
      visit(entry, size)
    end
    if #entries < wanted then return false end
  end
  return true
end

local function range_of(stream, last)
  return function(after, count) return redis.call('XRANGE', stream, '(' .. after, last or '+', 'COUNT', count) end
end

local function model_of(fields)
  return (fields.model or '') == '' and DEFAULT_MODEL or string.sub(fields.model, 1, 65)
end

-- The name under which a message is indexed, if it has an id.
local function index_name(flat)
  local fields = as_table(flat)
  if not fields.id or fields.id == '' or #fields.id > ID_BYTES then return nil end
  return model_of(fields) .. ':' .. fields.id
end

-- The position after `head` in a model's change log. The stamp tells apart two histories of equal length.
local function next_head(head, stamp)
  return string.format('%d', (tonumber(string.match(head or '0', '%d+'))) + 1) .. '-' .. stamp
end
