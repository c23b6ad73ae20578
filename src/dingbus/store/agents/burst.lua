-- Making one wake of a burst. Each wake costs a model turn, so it is worth a moment's wait.
--include agents/listeners

local QUIET_MILLIS, LONGEST_BURST_MILLIS, AFTERGLOW_MILLIS = 1000, 10000, 5000

-- How much longer to wait for more, given the queue's last entry. A lone message hardly waits.
local function burst_wait(to, last)
  if time_of(last) > now + QUIET_MILLIS then return 0 end -- The clock was set back.
  local first = start_of_queue(to)
  local is_burst = first[1] ~= last[1] or now - (agent_of(to).rung_at or 0) < AFTERGLOW_MILLIS
  local quiet = is_burst and QUIET_MILLIS or GATHER_MILLIS
  local ends = math.min(time_of(last) + quiet, time_of(first) + LONGEST_BURST_MILLIS)
  return math.min(math.max(ends - now, 0), quiet)
end
