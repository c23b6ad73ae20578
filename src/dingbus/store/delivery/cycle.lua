#!lua flags=allow-oom
-- One cycle of a delivery job: acknowledge, renew and take new work, in one write.
--
-- ARGV: host, a token for the leases taken now, how many may be taken, their length in
--       milliseconds, the reports as JSON (store/delivery/delivery.py), {recipient: token} to renew,
--       then the tokens of earlier cycles whose reply never came.
-- Returns {{lease}, {recipients whose lease was lost}, milliseconds until more is due or -1}.
--include delivery/lease
--include guard

local host, token, room = ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, lease_end = K.DUE .. host, now + ARGV[4]
local leases, lost, batch_sizes, delivered = {}, {}, {}, 0

local function holds(key, held_token)
  if call('HGET', K.LEASES, key) == held_token then return true end
  lost[#lost + 1] = key
end

local function for_recipient(key, work, ...)
  if guarded(key, work, key, ...) then return end
  call('HDEL', K.LEASES, key)
  call('ZADD', due, now + RETRY_MILLIS, key)
end

local function take_report(key, report)
  acknowledge(recipient(key), report)
  batch_sizes[key], delivered = report.next_batch, delivered + #report.delivered
end

local function set_due(key, at) call('ZADD', K.DUE .. recipient(key).host, at, key) end

local function serve(key, share)
  local to = recipient(key)
  local served_here = to and to.host == host and takes_dings(to)
  local taken = served_here and lease(to, math.min(batch_sizes[key] or 1, share), token, lease_end)
  if taken then
    leases[#leases + 1] = taken
    return
  end
  call('HDEL', K.LEASES, key)
  if served_here and call('XLEN', K.QUEUE .. key) > 0 then
    call('ZADD', due, now, key) -- Behind the others.
  else
    call('ZREM', due, key)
  end
end

for _, report in ipairs(cjson.decode(ARGV[5])) do
  if holds(report.recipient, report.token) then for_recipient(report.recipient, take_report, report) end
end
count('delivered', delivered)

for key, held_token in pairs(cjson.decode(ARGV[6])) do
  if holds(key, held_token) then for_recipient(key, set_due, lease_end) end
end

-- Nobody serves what those cycles leased, so it need not wait for the lease to run out.
if #ARGV > 6 then
  local unanswered, held = {}, call('HGETALL', K.LEASES)
  for index = 7, #ARGV do unanswered[ARGV[index]] = true end
  for index = 1, #held, 2 do
    if unanswered[held[index + 1]] then
      call('HDEL', K.LEASES, held[index])
      for_recipient(held[index], set_due, now)
    end
  end
end

-- The caller bounds its reports, and they must not starve the leases.
budget = BUDGET
local keys = room > 0 and call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, room) or {}
for _, key in ipairs(keys) do
  if not has_budget() then break end
  for_recipient(key, serve, math.ceil(K.MOST_IN_A_CYCLE / #keys))
end

local first = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
local wait = first and math.max(first - now, 0) or -1
if wait == 0 then ring(host) end
return {leases, lost, wait}
