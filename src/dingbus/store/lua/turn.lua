#!lua flags=allow-oom
-- One turn of a delivery job: acknowledge, renew and take new work, in one write.
--
-- ARGV: host, a token for the leases taken now, how many may be taken, their length in
--       milliseconds, the reports as JSON (store/delivery.py), {recipient: token} to renew,
--       then the tokens of earlier turns whose reply never came.
-- Returns {{lease}, {recipients whose lease was lost}, milliseconds until more is due or -1}.
--include lease

local MOST_MESSAGES = 1024

local host, token, room = ARGV[1], ARGV[2], tonumber(ARGV[3])
local due, lease_end = K.DUE .. host, now + ARGV[4]
local lost, batch_sizes, delivered = {}, {}, 0

local function holds(key, held_token)
  if call('HGET', K.LEASES, key) == held_token then return true end
  lost[#lost + 1] = key
end

for _, report in ipairs(cjson.decode(ARGV[5])) do
  if holds(report.recipient, report.token) then
    acknowledge(recipient(report.recipient), report)
    batch_sizes[report.recipient] = report.next_batch
    delivered = delivered + #report.delivered
  end
end
count('delivered', delivered)

for key, held_token in pairs(cjson.decode(ARGV[6])) do
  if holds(key, held_token) then call('ZADD', K.DUE .. recipient(key).host, lease_end, key) end
end

-- Nobody serves what those turns leased, so it need not wait for the lease to run out.
if #ARGV > 6 then
  local unanswered, held = {}, call('HGETALL', K.LEASES)
  for index = 7, #ARGV do unanswered[ARGV[index]] = true end
  for index = 1, #held, 2 do
    if unanswered[held[index + 1]] then
      call('HDEL', K.LEASES, held[index])
      call('ZADD', K.DUE .. recipient(held[index]).host, now, held[index])
    end
  end
end

local leases = {}
if room > 0 then
  local keys = call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, room)
  for _, key in ipairs(keys) do
    local to = recipient(key)
    local served_here = to and to.host == host and takes_dings(to)
    local limit = math.min(batch_sizes[key] or 1, math.floor(MOST_MESSAGES / #keys))
    local taken = served_here and lease(to, limit, token, lease_end)
    if taken then
      leases[#leases + 1] = taken
    elseif not served_here or call('XLEN', K.LINE .. key) == 0 then
      call('ZREM', due, key)
      call('HDEL', K.LEASES, key)
    end
  end
end

local first = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
local wait = first and math.max(first - now, 0) or -1
if wait == 0 then ring(host) end
return {leases, lost, wait}
