-- Whose DINGs a host's workers make, and telling them that one is due.
--include recipient

local rung = {}

-- pcall: a denial must not fail a finished write. The worker's parent rings again anyway.
local function ring(host)
  if rung[host] then return end
  rung[host] = true
  if redis.pcall('LLEN', K.DOORBELL .. host) == 0 then
    redis.pcall('RPUSH', K.DOORBELL .. host, K.DELIVERY_QUEUE_NAME .. host:gsub('%.', '_'))
  end
end

-- Claude Code and pi are woken by their own waiting hook, not by a worker.
local function has_waiter(to) return to.claude or to.pi end
local function starts_agent(to) return to.acp or to.when_away == 'start' end

local function takes_dings(to)
  return to.transport and (not has_waiter(to) or starts_agent(to)) and to.status == 'active'
end

local function has_policy(to) return to.debounce or to.max_wakes or to.quiet end
local function has_hooks(to) return has_waiter(to) or to.codex == 'auto' end

-- Whether its DINGs go side by side, one at a time in each lane (delivery/lane_index.lua).
local function has_lanes(to)
  if to.has_lanes == nil then to.has_lanes = (to.concurrency or 1) > 1 or starts_agent(to) end
  return to.has_lanes
end

-- NX leaves a lease or a back-off as it is. Those of a lane do not bind the others.
local function mark_due(to)
  if to.marked or not takes_dings(to) then return end
  -- Nothing but high priority makes a wait shorter.
  if has_policy(to) and not to.has_urgent_arrival and call('ZSCORE', K.POSTPONED .. to.host, to.key) then
    return
  end
  local at = to.coalesced and not has_policy(to) and now + K.GATHER_MILLIS or now
  local rule = has_lanes(to) and call('HEXISTS', K.LEASES, to.key) == 0 and 'LT' or 'NX'
  if call('ZADD', K.DUE .. to.host, rule, 'CH', at, to.key) == 1 then ring(to.host) end
  to.marked = true -- Last, so that an error of the short way meets the long way too.
end

local workers_until = {}

local function worker_warning(to)
  if not takes_dings(to) then return nil end
  workers_until[to.host] = workers_until[to.host]
    or tonumber(call('ZRANGE', K.ALIVE .. 'worker:' .. to.host, '-1', '-1', 'WITHSCORES')[2] or 0)
  return workers_until[to.host] < now and string.format('no_worker %d %s', workers_until[to.host], to.host) or nil
end
