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
--include delivery/plain
--include guard

local host, token, room = ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, postponed, lease_end = K.DUE .. host, K.POSTPONED .. host, now + ARGV[4]
local leases, questions, lost, batch_sizes, delivered = {}, {}, {}, {}, 0

local outputs = {}
for index = 8, #ARGV, 2 do outputs[ARGV[index]] = ARGV[index + 1] end

local function is_served_here(to) return to and to.host == host and takes_dings(to) end

-- Lua makes every function anew for each call, so these are made only when one is needed.
local made
local function long_way()
  if made then return made end
--include delivery/serve
  made = {
    serve = serve, take_report = take_report, take_ruling = take_ruling,
    forget_lanes = forget_lanes, renew_lane = renew_lane,
  }
  return made
end

local function holds(name, held_token)
  if call('HGET', K.LEASES, name) == held_token then return true end
  lost[#lost + 1] = name
end

local function for_recipient(key, work, ...)
  if guarded(key, work, key, ...) then return end
  call('HDEL', K.LEASES, key)
  long_way().forget_lanes(key)
  call('ZADD', due, now + RETRY_MILLIS, key)
end

local function end_lease_at(name, at)
  local owner, lane = name:match('^(.*)\31(.*)$')
  for_recipient(owner or name, function(key)
    if lane then return long_way().renew_lane(recipient(key), lane, at) end
    call('ZADD', K.DUE .. recipient(key).host, at, key)
  end)
end

local function report_on(key, report)
  local to = recipient(key)
  if report.ruling then return long_way().take_ruling(key, report) end
  if not acknowledge_plain(to, report, outputs) then long_way().take_report(to, report) end
  batch_sizes[key], delivered = report.next_batch, delivered + #report.delivered
end

local function take_work(key, share, its_room)
  local to, limit, left = recipient(key), math.min(batch_sizes[key] or 1, share), budget
  local taken = is_served_here(to) and lease_plain(to, limit, token, lease_end)
  leases[#leases + 1] = taken or nil
  if taken then return end
  budget = left - 1 -- Or a look at the short way could leave the long way nothing, every time.
  long_way().serve(key, limit, its_room)
end

for _, report in ipairs(cjson.decode(ARGV[5])) do
  if holds(report.name or report.recipient, report.token) then for_recipient(report.recipient, report_on, report) end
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
  for_recipient(key, take_work, math.ceil(K.MOST_IN_A_CYCLE / #keys), room - #leases - #questions - (#keys - index))
end

local first = math.min(first_score(due), first_postponed)
local wait = first < math.huge and math.max(first - now, 0) or -1
if wait == 0 then ring(host) end
return {leases, lost, wait, questions}
