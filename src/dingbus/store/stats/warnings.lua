#!lua flags=no-writes
-- Why a DING would have to wait: what the gate would warn a sender of.
--
-- ARGV: recipients. Returns for each its warning (agents/listeners.lua), or ''.
--include agents/listeners

local warnings = {}
for index, key in ipairs(ARGV) do
  local is_read, warning = pcall(function() return warning_about(recipient(key)) end)
  warnings[index] = is_read and warning or ''
end
return warnings
