-- Move one reject's original entry back to the stream it came from.
-- KEYS  rejects, messages, feedback
-- ARGV  the reject's entry id
-- Gives whether it was there.

local reject = redis.call('XRANGE', KEYS[1], ARGV[1], ARGV[1])[1]
if not reject then return 0 end
local flat, original = reject[2], {}
for i = 1, #flat, 2 do
  if string.sub(flat[i], 1, 9) == 'original.' then
    original[#original + 1] = string.sub(flat[i], 10)
    original[#original + 1] = flat[i + 1]
  end
end
redis.call('XADD', as_table(flat).stream == KEYS[3] and KEYS[3] or KEYS[2], '*', unpack(original))
return redis.call('XDEL', KEYS[1], ARGV[1])
