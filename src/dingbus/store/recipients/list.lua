#!lua flags=no-writes
-- One page of the declarations as stored.
--
-- ARGV: the cursor of HSCAN. Returns its reply.
--include base

return call('HSCAN', K.RECIPIENTS, ARGV[1], 'COUNT', K.PAGE)
