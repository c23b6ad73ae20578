-- Letting every recipient's scheduled messages appear.
--include guard
--include state

-- Returns whether more are due.
local function let_all_appear()
  local is_behind = false
  return each_due(K.SCHEDULES, function(key)
    local is_done, more = guarded(key, let_appear, key)
    if not is_done then call('ZADD', K.SCHEDULES, now + RETRY_MILLIS, key) end
    is_behind = is_behind or (is_done and more)
  end) or is_behind
end
