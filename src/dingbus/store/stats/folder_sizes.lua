-- Counting a recipient's messages.
--include folders
--include delivery/policy_state

local function counts_of(to)
  local counts = {}
  for place, folder in ipairs({'held', 'unread', 'read', 'archived', 'gone'}) do
    counts[place] = call('ZCARD', folder_key(folder, to))
  end
  counts[6] = call('ZCARD', K.FAILED .. to)
  counts[7] = counts[1] + counts[2] > 0 and age_counts_from(look_up(oldest_waiting(to))) or 0
  counts[8] = call('ZCARD', folder_key('scheduled', to))
  return counts
end
