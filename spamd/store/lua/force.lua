-- Run one small command that a full Redis would refuse, although draining it depends on the command.
-- KEYS  the command's key
-- ARGV  the command

return redis.call(unpack(ARGV))
