#!lua flags=no-writes
-- The oldest unread messages whose DING failed.
--
-- ARGV: how many for each recipient, then the recipients. Returns {records} for each.
--include message

local failures = {}
for index = 2, #ARGV do
  local ids = call('ZRANGE', K.FAILED .. ARGV[index], 0, ARGV[1] - 1)
  for place, id in ipairs(ids) do ids[place] = record_of(look_up(id)) end
  failures[index - 1] = ids
end
return failures
