-- What a recipient's wake policy remembers. The rule itself is model/wake_policy.py.
-- K.WAKE_STATE holds it as JSON:
--   first, last         when the first and the last message came since the debounce last ended
--   settled, released   the last entry whose debounce has ended, and the last that a message of
--                       high priority freed from every wait
--   ruled_at            when the policy was last asked
--   wait_until          the end of the wait that it then ruled
--   waited              how long it had made DINGs wait in all by then
--   passed              for each priority, a place in the unread folder: none before it is queued
--include due
--include message
--export age_counts_from, count_wake, forget_entry, note_arrival, note_wait, save_wake_state, wake_state

local function wake_state(to)
  if not to.wake_state then
    local json = call('HGET', K.WAKE_STATE, to.key)
    to.wake_state = json and cjson.decode(json) or {waited = 0}
  end
  return to.wake_state
end

local function save_wake_state(to) call('HSET', K.WAKE_STATE, to.key, cjson.encode(wake_state(to))) end

-- A clock that runs only while the policy makes this recipient's DINGs wait.
local function time_waited(to)
  local state = wake_state(to)
  if not state.wait_until then return state.waited end
  return state.waited + math.max(math.min(now, state.wait_until) - state.ruled_at, 0)
end

-- With no `wait_until`, the wait has ended.
local function note_wait(to, wait_until)
  local state = wake_state(to)
  state.waited = time_waited(to)
  state.ruled_at, state.wait_until = now, wait_until
end

-- How long the policy has made `m` wait: the mark `waited` for its earlier stays in the queue, and
-- for this one, how far that clock has run since the mark `waited_before`.
local function time_waited_by(m)
  local to = m.entry ~= '' and recipient(m.to)
  local is_counting = to and (m.marks.waited_before or has_policy(to))
  local this_stay = is_counting and time_waited(to) - (m.marks.waited_before or 0) or 0
  return (m.marks.waited or 0) + math.max(this_stay, 0)
end

-- From when its age counts towards alert_after.
local function age_counts_from(m)
  local since = waiting_since(m)
  return math.max(since, math.min(since + time_waited_by(m), now))
end

-- Before `m` joins the queue.
local function note_arrival(m, to)
  if not (has_policy(to) or to.order == 'priority') then return end
  local state, rank = wake_state(to), CODE[m.priority]
  local passed = state.passed and state.passed[m.priority]
  local has_changed = passed and m.id <= passed:sub(-#m.id)
  if has_changed then state.passed[m.priority] = '[' .. rank .. m.id end
  if has_policy(to) then
    m.marks.waited_before = time_waited(to)
    to.has_urgent_arrival = to.has_urgent_arrival or m.priority == 'high'
    if not state.first or call('XLEN', K.QUEUE .. to.key) == 0 then
      has_changed, state.first = has_changed or state.first ~= now, now
    end
    has_changed, state.last = has_changed or state.last ~= now, now
  end
  if has_changed then save_wake_state(to) end
end

-- For a message whose entry is dropped from the queue.
local function forget_entry(m)
  local waited = time_waited_by(m)
  m.entry, m.marks.waited, m.marks.waited_before = '', waited > 0 and waited or nil, nil
end

-- `name` tells one wake from another, so that a script which is sent again counts it once.
local function count_wake(to, name)
  if not to.max_wakes then return end
  local key = K.WAKES .. to.key
  call('ZREMRANGEBYSCORE', key, now + 1, '+inf') -- The clock was set back.
  call('ZADD', key, 'NX', now, name)
  -- Some more than the limit, for when it is raised.
  call('ZREMRANGEBYRANK', key, 0, -101 - tonumber(to.max_wakes:match('^%d+')))
end
