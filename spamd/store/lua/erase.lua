-- Delete a page's worth of the entries that name a recipient. Unfinished input stays, to get its answer.
-- KEYS  stream
-- ARGV  the entry to start after, the start of the fields' names, model or '' for any, recipient, is it an input stream (0/1)
-- Gives the entry to go on after, or nil at the end; and how many were deleted.

local stream, after, prefix, deleted, last = KEYS[1], ARGV[1], ARGV[2], 0, '+'
if redis.call('EXISTS', stream) == 0 then return {false, 0} end
if ARGV[5] == '1' then
  last = '0-1'
  for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    if as_table(flat).name == GROUP then last = as_table(flat)['last-delivered-id'] end
  end
end
local more = walk(range_of(stream, last), after, {entries = 5000, bytes = 2 ^ 23}, function(entry)
  local fields = as_table(entry[2])
  after = entry[1]
  if fields[prefix .. 'recipient'] == ARGV[4] and (ARGV[3] == '' or model_of({model = fields[prefix .. 'model']}) == ARGV[3])
      and (ARGV[5] == '0' or #redis.call('XPENDING', stream, GROUP, after, after, 1) == 0) then
    deleted = deleted + redis.call('XDEL', stream, after)
  end
end)
return {more and after, deleted}
