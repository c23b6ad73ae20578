-- The cycle's long way, for any recipient and any message. It works on the locals of cycle.lua.
--include delivery/lanes

local function take_report(to, report)
  report.outputs = outputs
  if starts_agent(to) then to.has_lanes = report.lane ~= nil end
  if report.lane then acknowledge_lane(to, report) else acknowledge(to, report) end
end

local function pass_over(key)
  call('HDEL', K.LEASES, key)
  if is_served_here(recipient(key)) and call('XLEN', K.QUEUE .. key) > 0 then
    call('ZADD', due, now, key) -- Behind the others.
  else
    call('ZREM', due, key)
  end
end

-- An open session is woken as if the agent were never started. Returns whether its own hook does that.
local function is_left_to_hook(to)
  if not starts_agent(to) then return false end
  to.has_lanes = not has_hooks(to) or away_since(to) ~= nil
  if to.has_lanes then return false end
  forget_lanes(to.key)
  if not has_waiter(to) then return false end
  pass_over(to.key)
  call('ZADD', due, 'XX', now + 1000, to.key) -- The session may be gone by then.
  return true
end

local function hand_out(to, limit, its_room)
  if has_lanes(to) then
    lease_lanes(leases, to, limit, its_room, token, lease_end)
    return plan_lanes(to, lease_end)
  end
  local taken = lease(to, limit, token, lease_end)
  if taken then leases[#leases + 1] = taken else pass_over(to.key) end
end

local function serve(key, limit, its_room)
  local to = recipient(key)
  if not is_served_here(to) or catch_up_with_watermark(to) then return pass_over(key) end
  local leased = count_leased_lanes(to, lease_end)
  if is_left_to_hook(to) then return end
  local must_wait = leased > 0 -- Its concurrency has just gone down to one, or a session has opened.
  if has_lanes(to) then must_wait = not has_lane_to_lease(to, leased) end
  if must_wait then return plan_lanes(to, lease_end) end
  if not needs_ruling(to) then return hand_out(to, limit, its_room) end
  call('ZREM', postponed, key)
  local question = question_about(to)
  if not question then return pass_over(key) end
  reserve(to, token, lease_end)
  questions[#questions + 1] = {key, limit, its_room, question}
  if has_lanes(to) then room = room - math.min(its_room, to.concurrency or 1) + 1 end
end

local function take_ruling(key, report)
  local to = recipient(key)
  if to.host ~= host then
    call('HDEL', K.LEASES, key)
    return hurry(to)
  end
  -- A session may have opened or closed since the question.
  if is_left_to_hook(to) then return end
  if not has_lanes(to) and starts_agent(to) and count_leased_lanes(to, lease_end) > 0 then return pass_over(key) end
  local outcome = takes_dings(to) and has_budget() and follow_ruling(to, report.ruling)
  if outcome == 'go' then return hand_out(to, report.limit, report.room) end
  if outcome ~= 'wait' then return pass_over(key) end
  call('HDEL', K.LEASES, key)
  call('ZREM', due, key)
  call('ZADD', postponed, math.min(report.ruling.wait_until, now + LONGEST_POSTPONEMENT_MILLIS), key)
  if has_lanes(to) then plan_lanes(to, lease_end, true) end
end
