#!lua flags=no-writes
-- One step of a scan of the gate.
--
-- ARGV: the cursor, the pattern of a gate key, how many keys to look at.
-- Returns {cursor, {key}, {value}}.
--include base

local cursor, found = unpack(call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3]))
return {cursor, found, #found > 0 and call('MGET', unpack(found)) or {}}
