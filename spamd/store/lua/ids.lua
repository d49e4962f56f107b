-- Put before the scripts that look messages up by id.

local AHEAD = 'ahead' -- no message's name. Its score is the last millisecond that was seen ahead of the clock.

local function ms_of(entry) return tonumber(string.match(entry, '%d+')) end

local function whole(number) return string.format('%.0f', number) end

local function last_up_to(stream, entry) return redis.call('XREVRANGE', stream, entry, '-', 'COUNT', 1)[1] end

-- After a clock has stepped back, Redis stays in the stream's last millisecond until the clock catches up.
local function ms_ahead(stream)
  local last, time = last_up_to(stream, '+'), redis.call('TIME')
  return last and ms_of(last[1]) > time[1] * 1000 + time[2] / 1000 + 1 and ms_of(last[1])
end

local function newest_named(stream, name, last, first)
  local match
  local function backwards(before, count)
    return match and {} or redis.call('XREVRANGE', stream, before and '(' .. before or last, first, 'COUNT', count)
  end
  walk(backwards, false, {entries = 100000, bytes = 2 ^ 23}, function(entry)
    if not match and index_name(entry[2]) == name then match = entry end
  end)
  return match
end

-- The newest indexed message with a name. A message without an id goes by its entry id.
local function locate(stream, ids, name)
  local score = tonumber(redis.call('ZSCORE', ids, name))
  if not score then
    local model, id = string.match(name, '^([^:]*):(%d+%-%d+)$')
    local entry = id and #id < 34 and redis.pcall('XRANGE', stream, id, id)[1]
    return entry and not index_name(entry[2]) and model_of(as_table(entry[2])) == model and entry
  end
  if score >= 2 ^ 53 then return newest_named(stream, name, '+', '-') end
  local own_ms = (score - math.fmod(score, 1000)) / 1000
  -- Earlier versions gave this score to the whole rest of a millisecond.
  local ms, entry = own_ms, score - own_ms * 1000 == 999 and newest_named(stream, name, whole(own_ms), whole(own_ms))
  if entry then return entry end
  -- A sequence over 999 carries into the milliseconds. So try each earlier one that has entries.
  local work = 0
  while ms >= 0 and work < 2 ^ 24 do
    local wanted = whole(ms) .. '-' .. whole(score - ms * 1000)
    entry = last_up_to(stream, wanted)
    if not entry then return nil end
    if entry[1] == wanted and index_name(entry[2]) == name then
      -- In the milliseconds that it carried into, a later message has a lower score.
      return ms < own_ms and newest_named(stream, name, whole(own_ms), whole(ms + 1)) or entry
    end
    ms, work = math.min(ms - 1, ms_of(entry[1])), work + 2000 + size_of(entry[2])
  end
end
