#!lua flags=allow-oom
-- Delete some of what an unfinished import wrote.
--
-- ARGV after the token and the step: keys.
--include backup/import_step

call('UNLINK', unpack(ARGV, 3))
return answer('done')
