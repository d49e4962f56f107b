-- A server's memory.
-- KEYS  any of its keys
-- Gives the bytes that count against maxmemory, and maxmemory; or nothing, where INFO is denied or leaves them out.

local info = redis.pcall('INFO', 'memory')
local function field(name) return type(info) == 'string' and tonumber(string.match(info, '\n' .. name .. ':(%d+)')) end
local used, limit = field('used_memory'), field('maxmemory')
return used and limit and {used - (field('mem_not_counted_for_evict') or 0), limit} or {}
