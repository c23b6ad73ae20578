#!lua flags=allow-oom
-- One cycle of a delivery job: acknowledge, renew and take new work, in one write.
--
-- ARGV: host, a token for the leases taken now, how many may be taken, their length in
--       milliseconds, the reports and rulings as JSON (store/delivery/delivery.py),
--       {lease's name: token} to renew, the tokens of earlier cycles whose reply never came, joined
--       by spaces, and then an id and its handler's output for each that has one.
-- Returns {{lease}, {names of lost leases}, milliseconds until more is due or -1,
-- {{recipient, limit, room, question for its wake policy}}}. Those are reserved until the ruling.
-- A lease's name is its recipient, and for a lane's, \31 and the lane.
--include delivery/lanes
--include guard

local host, token, room = ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, postponed, lease_end = K.DUE .. host, K.POSTPONED .. host, now + ARGV[4]
local leases, questions, lost, batch_sizes, delivered = {}, {}, {}, {}, 0

local outputs = {}
for index = 8, #ARGV, 2 do outputs[ARGV[index]] = ARGV[index + 1] end

local function holds(name, held_token)
  if call('HGET', K.LEASES, name) == held_token then return true end
  lost[#lost + 1] = name
end

local function for_recipient(key, work, ...)
  if guarded(key, work, key, ...) then return end
  call('HDEL', K.LEASES, key)
  forget_lanes(key)
  call('ZADD', due, now + RETRY_MILLIS, key)
end

local function take_report(key, report)
  report.outputs = outputs
  if starts_agent(recipient(key)) then recipient(key).has_lanes = report.lane ~= nil end
  if report.lane then acknowledge_lane(recipient(key), report) else acknowledge(recipient(key), report) end
  batch_sizes[key], delivered = report.next_batch, delivered + #report.delivered
end

local function end_lease_at(name, at)
  local owner, lane = name:match('^(.*)\31(.*)$')
  for_recipient(owner or name, function(key)
    if lane then return renew_lane(recipient(key), lane, at) end
    call('ZADD', K.DUE .. recipient(key).host, at, key)
  end)
end

local function is_served_here(to) return to and to.host == host and takes_dings(to) end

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

local function serve(key, share, its_room)
  local to, limit = recipient(key), math.min(batch_sizes[key] or 1, share)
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

for _, report in ipairs(cjson.decode(ARGV[5])) do
  if holds(report.name or report.recipient, report.token) then
    for_recipient(report.recipient, report.ruling and take_ruling or take_report, report)
  end
end
count('delivered', delivered)

for name, held_token in pairs(cjson.decode(ARGV[6])) do
  if holds(name, held_token) then end_lease_at(name, lease_end) end
end

-- Nobody serves what those cycles leased, so it need not wait for the lease to run out.
if ARGV[7] ~= '' then
  local unanswered, held = {}, call('HGETALL', K.LEASES)
  for each in ARGV[7]:gmatch('%S+') do unanswered[each] = true end
  for index = 1, #held, 2 do
    if unanswered[held[index + 1]] then
      call('HDEL', K.LEASES, held[index])
      end_lease_at(held[index], now)
    end
  end
end

-- The caller bounds its reports, and they must not starve the leases.
budget = BUDGET
local first_postponed = first_score(postponed)
if first_postponed <= now then
  each_due(postponed, function(key)
    call('ZREM', postponed, key)
    call('ZADD', due, now, key)
  end)
  first_postponed = first_score(postponed)
end
local keys = room > 0 and call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, room) or {}
for index, key in ipairs(keys) do
  if not has_budget() then break end
  -- Lanes may have the room that is not needed for one lease of every other recipient.
  for_recipient(key, serve, math.ceil(K.MOST_IN_A_CYCLE / #keys), room - #leases - #questions - (#keys - index))
end

local first = math.min(first_score(due), first_postponed)
local wait = first < math.huge and math.max(first - now, 0) or -1
if wait == 0 then ring(host) end
return {leases, lost, wait, questions}
