-- Each message is in one folder of its recipient: scheduled, held, unread, read, archived or gone.
-- A folder is a sorted set with equal scores, so ids sort as text, which is by age.
-- In the unread folder the priority's rank comes before the id, for `next`.
--include base

local function folder_key(folder, to) return K.FOLDER .. folder .. ':' .. to end

-- The id of the oldest message that is held or unread, or nil.
local function oldest_waiting(to)
  local unread, oldest = folder_key('unread', to), call('ZRANGE', folder_key('held', to), '0', '0')[1]
  -- The gate asks this for every event, so it visits only the ranks that are there.
  local first = call('ZRANGE', unread, '0', '0')[1]
  while first do
    local rank, id = first:sub(1, 1), first:sub(2)
    if not oldest or id < oldest then oldest = id end
    first = call('ZRANGEBYLEX', unread, '(' .. rank .. 'g', '+', 'LIMIT', '0', '1')[1]
  end
  return oldest
end
