#!lua flags=no-writes
-- The start of a result's body, so that only the start travels.
--
-- ARGV: the id, how many bytes.
--include format

return (redis.call('HGET', K.RESULTS, ARGV[1]) or ''):sub(1, ARGV[2] + 0)
