-- Acknowledge entries that get no verdict: applied feedback, and rejects. Only pending ones count.
-- KEYS  stream, rejects, lease, reply streams...
-- ARGV  the lease's holder if it lets go (else ''), the entries without a reply or an error as MessagePack,
--       then for each other: entry, id, reply's place in KEYS or 0, outcome, error
-- Gives whether the stream still has pending entries, and how many were rejected.

local stream, rejects, lease = KEYS[1], KEYS[2], KEYS[3]
expect_type(rejects, 'stream')
local MOST_FIELDS = 3000 -- what one command can take
local rejected = 0

local function reject(entry, id, cause)
  local fields = {'stream', stream, 'entry', entry, 'id', id, 'error', cause}
  local found = redis.call('XRANGE', stream, entry, entry)[1]
  local original = found and found[2] or {}
  for i = 1, math.min(#original, 2 * MOST_FIELDS), 2 do
    fields[#fields + 1] = 'original.' .. original[i]
    fields[#fields + 1] = original[i + 1]
  end
  redis.call('XADD', rejects, '*', unpack(fields))
  rejected = rejected + 1
end

call_sliced('XACK', stream, cmsgpack.unpack(ARGV[2]), GROUP)
for i = 3, #ARGV, 5 do
  local entry, id, place, outcome, cause = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), ARGV[i + 3], ARGV[i + 4]
  if redis.call('XACK', stream, GROUP, entry) == 1 then
    if cause ~= '' then reject(entry, id, cause) end
    if place > 0 then
      reply(KEYS[place], 'id', id, 'entry', entry, cause ~= '' and 'error' or 'outcome', cause ~= '' and cause or outcome)
    end
  end
end
if ARGV[1] ~= '' and redis.call('GET', lease) == ARGV[1] then redis.call('DEL', lease) end
return {#redis.call('XPENDING', stream, GROUP, '-', '+', 1), rejected}
