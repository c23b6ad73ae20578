-- Ids are microseconds on Redis's clock, forced upwards: unique on the bus, and in order of arrival.
--include base
--include ids

local last_number

local function new_id()
  last_number = (last_number or tonumber(call('GET', K.LAST_ID) or 0)) + 1
  if last_number < now_micros then last_number = now_micros end
  return id_at(last_number)
end

-- As the record holds it.
local function lag_of_last_id()
  local lag = math.floor(last_number / 1000) - now
  return lag == 0 and '' or lag
end

local function keep_last_id()
  return last_number and redis.pcall('SET', K.LAST_ID, string.format('%d', last_number))
end
