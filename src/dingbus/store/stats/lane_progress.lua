-- What `queue_progress.lua` adds for a recipient whose DINGs go side by side.
--include delivery/lane_index
--export add_lane_progress, overdue_at

local SAMPLED = 5

-- A lease is renewed for as long as its worker lives, even if the DING never ends.
local function overdue_at(m, to)
  local what, since = last_fact(m)
  return what == 'attempted' and since + to.timeout * 1000 or math.huge
end

local function head_of(to, lane)
  local first = first_in_lane(to, lane)
  return first and look_up(first.id)
end

-- The other lanes' successes end the recipient's episode, so a lane must speak for itself.
local function add_setback(progress, m)
  local what, at, detail = last_fact(m)
  if what == 'deferred' then progress.deferred_since = math.min(progress.deferred_since or at, at) end
  if what == 'error' and not progress.error then
    progress.error, progress.failing_group = detail, options_of(m).group
    progress.failing_since = m.at + ('\30' .. m.history):match('\30error (%-?%d+)')
  end
end

local function add_lane_progress(progress, to)
  local leased = call('ZRANGEBYSCORE', K.LEASED .. to.key, now + 1, '+inf')
  progress.under_way, progress.backing_off = #leased, call('ZCARD', K.BACKING_OFF .. to.key)
  for _, lane in ipairs(leased) do
    local m = head_of(to, lane)
    if m and progress.due_at then progress.due_at = math.min(progress.due_at, overdue_at(m, to)) end
  end
  -- The longest back-offs are those of the most failures.
  for _, lane in ipairs(call('ZREVRANGE', K.BACKING_OFF .. to.key, 0, SAMPLED - 1)) do
    local m = head_of(to, lane)
    if m and m.entry ~= '' then add_setback(progress, m) end
  end
end
