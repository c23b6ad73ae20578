#!lua flags=no-writes
-- How much each recipient holds, at a cost that does not grow with it.
--
-- ARGV: recipients.
-- Returns for each {held, unread, read, archived, gone, failed, time of the oldest waiting or 0}.
--include message
--include folders

local tallies = {}
for index, to in ipairs(ARGV) do
  local tally = {}
  for place, folder in ipairs({'held', 'unread', 'read', 'archived', 'gone'}) do
    tally[place] = call('ZCARD', folder_key(folder, to))
  end
  tally[6] = call('ZCARD', K.FAILED .. to)
  local oldest = tally[1] + tally[2] > 0 and ids_in(to, {'held', 'unread'}, '', 1)[1]
  tally[7] = oldest and tonumber(parse(oldest, call('HGET', K.MESSAGES, oldest)).at) or 0
  tallies[index] = tally
end
return tallies
