#!lua flags=allow-oom
-- These recipients have a poll open, and count as listening for a little while.
--
-- ARGV: recipients.
--include base

each_due(K.POLLED, function(key) call('ZREM', K.POLLED, key) end)
local scored = {}
for index, key in ipairs(ARGV) do
  scored[2 * index - 1], scored[2 * index] = string.format('%d', now + K.POLLED_MILLIS), key
end
call('ZADD', K.POLLED, unpack(scored))
call('PEXPIRE', K.POLLED, K.POLLED_MILLIS)
