#!lua flags=no-writes
-- ARGV: a recipient. Returns its declaration as stored, or false.
--include base

return call('HGET', K.RECIPIENTS, ARGV[1])
