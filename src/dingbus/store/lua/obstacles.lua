#!lua flags=no-writes
-- Why a DING would have to wait: what the gate would warn a sender of.
--
-- ARGV: recipients. Returns for each its warning (lib/listening.lua), or ''.
--include listening

local obstacles = {}
for index, key in ipairs(ARGV) do obstacles[index] = warning_about(recipient(key)) or '' end
return obstacles
