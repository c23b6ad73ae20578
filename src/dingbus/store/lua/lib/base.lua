-- What every script starts with: the format check, the clock and the counters.
--include format

local call = redis.call

local clock = call('TIME')
local now_micros = clock[1] * 1000000 + clock[2]
local now = math.floor(now_micros / 1000)

-- A counter must not fail a replay at maxmemory.
local function count(what, amount)
  if amount > 0 then
    redis.pcall('HINCRBY', K.COUNTS, what .. ':' .. math.floor(now / 3600000), amount)
  end
end
