-- Asking the wake policy, and acting on its ruling. The rule needs time zones, so it runs in Python
-- (delivery/rulings.py) between two scripts. A ruling holds only while its grounds still do.
--include agents/listeners
--include delivery/lane_index
--include delivery/priority
--export as_question, demand_of, follow_ruling, note_ruling, question_about, unruled_since

local RULING_HOLDS_MILLIS = 4000

local function is_agent(to) return has_waiter(to) or to.codex or to.tmux or to.acp end
local function is_summarised(to) return (to.coalesced or has_waiter(to)) and not has_lanes(to) end

-- The entry that a ruling is about: never one whose lane is busy or backing off.
local function next_entry(to)
  if not has_lanes(to) then return to.next_entry or start_of_queue(to) end
  local lane = first_ready(to)
  local first = lane and first_in_lane(to, lane)
  return first and {first.entry} or first_unsorted(to)
end

local function nth_last_wake(to)
  local skipped = to.max_wakes:match('^%d+') - 1
  spend(skipped / 64)
  return tonumber(call('ZREVRANGEBYSCORE', K.WAKES .. to.key, now, '-inf', 'WITHSCORES', 'LIMIT', skipped, 1)[2])
end

-- The fields of `Demand`, or nil if nothing could have a DING. The second value is false if the budget
-- did not last to tell whether it is urgent. It writes nothing.
local function demand_of(to)
  local head, tail = next_entry(to), end_of_queue(to)
  if not (head and tail) then return nil end
  local demand = {
    first = time_of(head), last = time_of(tail), is_several = head[1] ~= tail[1],
    last_wake = is_agent(to) and agent_of(to).rung_at or nil,
  }
  if not has_policy(to) then return demand, true end
  local state, urgent = wake_state(to), {}
  -- One in a lane that has had its start must not free all that come later.
  local has_started = has_lanes(to) and call('EXISTS', K.LEASED .. to.key, K.BACKING_OFF .. to.key) > 0
  local is_known = has_started or find_queued(urgent, to, 'high', 1)
  if state.first then demand.first, demand.last = math.min(state.first, state.last), state.last end
  demand.is_urgent = #urgent > 0 or is_up_to(head[1], state.released)
  demand.is_settled = is_up_to(head[1], state.settled)
  demand.nth_last_wake = to.max_wakes and nth_last_wake(to)
  return demand, is_known
end

-- One more message does not overturn a ruling: it joins the DING, or makes the wait longer.
local function grounds_of(to, demand)
  return cjson.encode({
    to.debounce or 0, to.max_delay or 0, to.max_wakes or '', to.quiet or '', to.tz or '',
    has_policy(to) and demand.first or 0, demand.is_urgent or false, demand.nth_last_wake or 0,
  })
end

-- From when the time that DINGs have waited is not yet noted.
local function unruled_since(to)
  local state, head = wake_state(to), next_entry(to)
  return math.max(head and time_of(head) or now, state.ruled_at or 0, state.wait_until or 0)
end

local function as_question(to, demand)
  return {to.json, cjson.encode({
    demand = demand, now = now, grounds = grounds_of(to, demand),
    unruled_since = has_policy(to) and unruled_since(to) or nil,
    noted_until = has_policy(to) and wake_state(to).wait_until or nil,
  })}
end

local function known_demand(to)
  local state = has_policy(to) and wake_state(to)
  if state and (state.last or 0) > now then -- The clock was set back.
    state.first, state.last = math.min(state.first, now), now
    save_wake_state(to)
  end
  local demand, is_known = demand_of(to)
  keep_place(to)
  return is_known and demand or nil
end

-- {declaration, JSON}, or nil if there is nothing to ask yet.
local function question_about(to)
  local demand = known_demand(to)
  return demand and as_question(to, demand)
end

-- A DING for all, or the first of several, ends the debounce of everything in the queue.
local function settle(to, demand)
  local state, tail = wake_state(to), end_of_queue(to)[1]
  local head = next_entry(to)[1]
  if demand.is_urgent and not is_summarised(to) and not is_up_to(head, state.released) then
    state.released, demand.is_settled = tail, false
  end
  if is_summarised(to) or not demand.is_settled then
    state.settled, state.first, state.last = tail, nil, nil
  end
  to.last_free_entry = demand.is_urgent and state.released or state.settled
end

local function note_ruling(to, ruling)
  local state = wake_state(to)
  -- Unless another has noted the same span meanwhile.
  if ruling.unruled_since == unruled_since(to) then state.waited = state.waited + ruling.waited end
  note_wait(to, ruling.wait_until)
end

-- Returns 'go', 'wait', or 'ask' if the ruling is out of date.
local function follow_ruling(to, ruling)
  if ruling.error then error(ruling.error, 0) end
  local demand = is_recent(ruling.asked_at, RULING_HOLDS_MILLIS) and known_demand(to)
  if not demand or grounds_of(to, demand) ~= ruling.grounds then return 'ask' end
  if has_policy(to) then
    note_ruling(to, ruling)
    if not ruling.wait_until then settle(to, demand) end
    save_wake_state(to)
  end
  return ruling.wait_until and 'wait' or 'go'
end
