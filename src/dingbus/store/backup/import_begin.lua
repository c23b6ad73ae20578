#!lua flags=allow-oom
-- Block an empty bus for an import, or take over from one that has not finished.
--
-- ARGV: the import's token.
-- Returns 'empty', 'unfinished' (what is there must be cleared first) or 'not_empty'.
--without format
--include base

local format = call('GET', K.FORMAT)
local found = format == 'importing' and 'unfinished' or 'empty'
if found == 'empty' then
  if format and format ~= K.FORMAT_VERSION then return 'not_empty' end
  if call('EXISTS', K.LAST_ID, K.RECIPIENTS, K.SOURCES, K.EXPECTATIONS) > 0 then return 'not_empty' end
end
call('SET', K.FORMAT, 'importing')
call('DEL', K.IMPORT)
call('HSET', K.IMPORT, 'token', ARGV[1])
return found
