#!lua flags=allow-oom
-- Ask for one run of a recurring source, outside its schedule.
--
-- ARGV: source. Returns the time that names the run; a request still open is shared.
--include sources/source

local source = source_named(ARGV[1])
if not source then return false end
call('HSETNX', K.SOURCE_STATE .. source.name, 'asked', now)
place(source)
return call('HGET', K.SOURCE_STATE .. source.name, 'asked')
