-- The changes after a position in a model's log, and with them one page of a column as it is then.
-- KEYS  meta, log [, column]
-- ARGV  position [, cursor]
-- Gives the meta hash; the position reached, or nil if the log does not lead on from the given one;
-- each entry's changes to named counts and its packed records; and, once the head is reached, the next cursor, the
-- names and their counts.

local meta, position, changes = redis.call('HGETALL', KEYS[1]), ARGV[1], {}
local head, unbroken = as_table(meta).head or '', true
if position ~= head then
  walk(range_of(KEYS[2]), position == '' and '0-0' or position, {entries = 1000, bytes = 4 * 2 ^ 20}, function(entry)
    unbroken = unbroken and entry[2][2] == position
    position, changes[#changes + 1], changes[#changes + 2] = entry[1], entry[2][4], entry[2][6] or ''
  end)
  if not unbroken or #changes == 0 then return {meta, false, {}} end
end
if position ~= head or not KEYS[3] then return {meta, position, changes} end

local page, names, counts = redis.call('HSCAN', KEYS[3], ARGV[2], 'COUNT', 5000), {}, {}
local flat, find, kept = page[2], string.find, 0
for i = 1, #flat, 2 do
  -- A field that someone spoilt is left out, and `spamd check` finds it.
  if (tonumber(flat[i + 1]) or 0) < 2 ^ 31 and find(flat[i + 1], '^[1-9]%d*$') and not find(flat[i], '\n', 1, true) then
    kept = kept + 1
    names[kept], counts[kept] = flat[i], flat[i + 1]
  end
end
return {meta, position, changes, page[1], table.concat(names, '\n'), table.concat(counts, ',')}
