#!lua flags=no-writes
-- Declarations as stored.
--
-- ARGV: recipients; none means all. Returns their JSON, with false for an unknown one.
--include base

if #ARGV == 0 then return call('HVALS', K.RECIPIENTS) end
return call('HMGET', K.RECIPIENTS, unpack(ARGV))
