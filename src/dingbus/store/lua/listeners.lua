#!lua flags=no-writes
-- Who would hear a DING now.
--
-- ARGV: recipients. Returns for each why a DING would have to wait, or false.
--include listening

local warnings = {}
for index, key in ipairs(ARGV) do warnings[index] = warning_about(recipient(key)) or false end
return warnings
