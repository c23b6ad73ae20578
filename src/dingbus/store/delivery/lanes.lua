-- Leasing a recipient's lanes, each by itself, with a back-off for each.
-- Its score in the due set is the first moment at which one of them needs a look.
--include agents/started
--include delivery/lease
--export acknowledge_lane, count_leased_lanes, has_lane_to_lease, lease_lanes, plan_lanes, renew_lane

local MESSAGES_IN_A_TURN, BYTES_IN_A_TURN = 50, 100000

local function lease_name(to, lane) return to.key .. '\31' .. lane end

-- A lease on the whole recipient has its end there, and whoever holds it comes back anyway.
local function look_again(to)
  if call('HEXISTS', K.LEASES, to.key) == 0 then call('ZADD', K.DUE .. to.host, now, to.key) end
end

local function end_lease(to, lane)
  call('HDEL', K.LEASES, lease_name(to, lane))
  call('ZREM', K.LEASED .. to.key, lane)
end

local function renew_lane(to, lane, lease_end)
  call('ZADD', K.LEASED .. to.key, 'XX', lease_end, lane)
  if lease_end <= now then look_again(to) end
end

local function acknowledge_lane(to, report)
  local lane, must_wait = report.lane, record_outcome(to, report)
  if #report.delivered == 0 then call('ZREM', K.WAKES .. to.key, report.token .. lane) end
  end_lease(to, lane)
  queued_in(to, lane, #report.delivered + #(report.undelivered or {}))
  if must_wait and has_lanes(to) then
    call('ZADD', K.BACKING_OFF .. to.key, now + report.wait, lane)
    call('HSET', K.SORTED .. to.key, 'backed_off_at', now)
  else
    line_up(to, lane)
  end
  look_again(to)
end

-- Those of dead workers are freed first. There may be some although it has no lanes any more.
local function count_leased_lanes(to, lease_end)
  local leased = K.LEASED .. to.key
  if call('EXISTS', leased) == 0 then return 0 end
  -- No lease lasts that long, unless the clock was set back.
  for _, lane in ipairs(call('ZRANGEBYSCORE', leased, lease_end + 1, '+inf')) do renew_lane(to, lane, lease_end) end
  spare_lapsed_turns(to)
  each_due(leased, function(lane)
    end_lease(to, lane)
    line_up(to, lane)
  end)
  return call('ZCARD', leased)
end

local function end_back_offs(to)
  local backing_off = K.BACKING_OFF .. to.key
  if tonumber(call('HGET', K.SORTED .. to.key, 'backed_off_at') or 0) > now then forget_lanes(to.key) end
  -- A few at a time, so that the budget lasts for the leases.
  for _, lane in ipairs(call('ZRANGEBYSCORE', backing_off, '-inf', now, 'LIMIT', 0, 64)) do
    call('ZREM', backing_off, lane)
    line_up(to, lane)
  end
end

-- The first ready lane with up to `limit` of its messages, or nothing.
local function next_lane(to, limit)
  repeat
    local lane = first_ready(to)
    if not lane then return end
    local queued, had_stale = queued_in(to, lane, limit)
    if #queued > 0 and not had_stale then return lane, queued end
    queued_in(to, lane, K.PAGE)
    line_up(to, lane)
  until not has_budget()
end

-- Brings the index up to date, as far as one cycle can.
local function has_lane_to_lease(to, leased)
  end_back_offs(to)
  -- High priority counts wherever in the queue it is.
  local is_known = sort_arrivals(to) or not (has_policy(to) or to.order == 'priority')
  return is_known and leased < (to.concurrency or 1) and next_lane(to, 1) ~= nil
end

local function is_free(to, m) return not to.last_free_entry or is_up_to(m.entry, to.last_free_entry) end

-- Those of a lane's first messages that go into one lease.
local function chosen_from(to, queued)
  local chosen, bytes = {}, 0
  for index, m in ipairs(queued) do
    bytes = bytes + m.size
    if index > 1 then
      if starts_agent(to) and bytes > BYTES_IN_A_TURN or not (starts_agent(to) or is_free(to, m)) then break end
    end
    if may_have_ding(m, m.entry, to) then chosen[#chosen + 1] = m end
  end
  return chosen
end

-- Adds up to `room` leases to `leases`: each as `lease` returns it, and then its lane and whether
-- it is for an agent's turn.
local function lease_lanes(leases, to, limit, room, token, lease_end)
  local is_turn = starts_agent(to)
  if to.max_wakes then limit, room = 1, 1 end
  room = math.min(room, (to.concurrency or 1) - call('ZCARD', K.LEASED .. to.key))
  limit = is_turn and MESSAGES_IN_A_TURN or limit
  while room > 0 do
    local lane, queued = next_lane(to, limit)
    if not (lane and is_free(to, queued[1])) then return end
    local messages = chosen_from(to, queued)
    if #messages > 0 then
      call('ZREM', K.READY .. to.key, lane)
      call('ZADD', K.LEASED .. to.key, lease_end, lane)
      call('HSET', K.LEASES, lease_name(to, lane), token)
      count_wake(to, token .. lane) -- At its start, or those side by side would exceed the limit.
      local records, bodies = begin_lease(to, messages, is_turn, true)
      leases[#leases + 1] = {to.json, limit, records, bodies, false, lane, is_turn and 1 or 0}
      room = room - 1
    end
    if not has_budget() then return end
  end
end

-- When the recipient needs its next look, or infinity. `is_postponed`: ready lanes wait for its policy.
local function time_of_next_look(to, is_postponed)
  local at = first_score(K.LEASED .. to.key)
  if not has_lanes(to) then return at end
  if call('XLEN', K.QUEUE .. to.key) == 0 then
    forget_lanes(to.key)
    return at
  end
  local has_room = call('ZCARD', K.LEASED .. to.key) < (to.concurrency or 1)
  if first_unsorted(to) or (has_room and not is_postponed and first_ready(to)) then return now end
  at = math.min(at, first_score(K.BACKING_OFF .. to.key))
  if at < math.huge or is_postponed then return at end
  forget_lanes(to.key) -- Something is queued that it does not know of.
  return now
end

local function plan_lanes(to, lease_end, is_postponed)
  call('HDEL', K.LEASES, to.key)
  local at = time_of_next_look(to, is_postponed)
  if at == math.huge then return call('ZREM', K.DUE .. to.host, to.key) end
  -- ring.lua takes a score that is far ahead for one of a clock that was set back.
  call('ZADD', K.DUE .. to.host, math.max(math.min(at, lease_end), now), to.key)
end
