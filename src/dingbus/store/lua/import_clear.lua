#!lua flags=allow-oom
-- Delete some of what an unfinished import wrote.
--
-- ARGV after the token and the step: keys.
--include importing

call('UNLINK', unpack(ARGV, 3))
return answer('done')
