#!lua flags=no-writes
-- How much each recipient holds, at a cost that does not grow with it.
--
-- ARGV: recipients.
-- Returns for each {held, unread, read, archived, gone, failed, time of the oldest waiting or 0,
-- scheduled}.
--include stats/folder_sizes

local all_counts = {}
for index, to in ipairs(ARGV) do
  -- queue_progress.lua reports the error.
  local is_read, counts = pcall(counts_of, to)
  all_counts[index] = is_read and counts or {0, 0, 0, 0, 0, 0, 0, 0}
end
return all_counts
