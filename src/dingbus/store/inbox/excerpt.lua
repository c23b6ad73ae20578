#!lua flags=no-writes
-- The start of a body. A hash's value has no range command, so Redis cuts it here and only the
-- start travels.
--
-- ARGV: the id, how many bytes. Returns false for a body that is withheld or purged.
--include message

local id, length = ARGV[1], tonumber(ARGV[2])
local m = look_up(id)
if not m or m.marks.withheld then return false end
return length > 0 and body_of(m):sub(1, length) or ''
