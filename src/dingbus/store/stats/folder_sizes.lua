-- Counting a recipient's messages.
--include folders

local function tally_of(to)
  local tally = {}
  for place, folder in ipairs({'held', 'unread', 'read', 'archived', 'gone'}) do
    tally[place] = call('ZCARD', folder_key(folder, to))
  end
  tally[6] = call('ZCARD', K.FAILED .. to)
  tally[7] = tally[1] + tally[2] > 0 and look_up(oldest_waiting(to)).at or 0
  return tally
end
