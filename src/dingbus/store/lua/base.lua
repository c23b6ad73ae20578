-- What every script starts with: the format check, the clock, the budget and the counters.
--include format

local clock = redis.call('TIME')
local now_micros = clock[1] * 1000000 + clock[2]
local now = math.floor(now_micros / 1000)

-- False for a time ahead of now, which is what a clock that was set back leaves behind.
local function is_recent(at, span) return at <= now and now - at < span end

-- Redis serves nobody else while a script runs, so each loop stops when the budget is spent, and
-- its caller comes again. A unit is one command, or a kilobyte. Redis's clock cannot measure
-- this: it may stand still inside a script.
local BUDGET = 3000
local budget = BUDGET

local function spend(units) budget = budget - units end
local function has_budget() return budget > 0 end

local function call(...)
  budget = budget - 1
  return redis.call(...)
end

-- A counter must not fail a replay at maxmemory.
local function count(what, amount)
  if amount > 0 then
    redis.pcall('HINCRBY', K.COUNTS, string.format('%s:%d', what, math.floor(now / 3600000)), amount)
  end
end

-- Works through the members of a sorted set whose time has come. Returns whether any are left.
local function each_due(key, work)
  local members = call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, K.PAGE)
  for _, member in ipairs(members) do
    if not has_budget() then return true end
    work(member)
  end
  return #members == K.PAGE
end
