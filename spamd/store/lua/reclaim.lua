-- Take over entries that another consumer has left idle, and drop consumers that hold nothing.
-- KEYS  messages
-- ARGV  consumer, idle ms, most entries (0 when the consumer is leaving)
-- Gives how many entries were taken over, and how many of the idle ones someone had deleted.

local stream, consumer, leaving = KEYS[1], ARGV[1], ARGV[3] == '0'
local claimed = leaving and {0, {}, {}}
  or redis.call('XAUTOCLAIM', stream, GROUP, consumer, ARGV[2], '0', 'COUNT', ARGV[3], 'JUSTID')
for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, GROUP)) do
  local each = as_table(flat)
  local gone = each.idle > tonumber(ARGV[2]) and each.name ~= consumer or leaving and each.name == consumer
  -- Deleting a consumer would drop its pending entries.
  if gone and each.pending == 0 then redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, each.name) end
end
return {#claimed[2], #claimed[3]}
