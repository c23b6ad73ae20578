#!lua flags=no-writes
-- How much each recipient holds, at a cost that does not grow with it.
--
-- ARGV: recipients.
-- Returns for each {held, unread, read, archived, gone, failed, time of the oldest waiting or 0}.
--include stats/folder_sizes

local tallies = {}
for index, to in ipairs(ARGV) do
  -- progress.lua reports the error.
  local is_read, tally = pcall(tally_of, to)
  tallies[index] = is_read and tally or {0, 0, 0, 0, 0, 0, 0}
end
return tallies
