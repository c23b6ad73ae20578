-- The index of messages that wait for their time. Each recipient has its own, so that one's burst
-- delays no other's. K.SCHEDULES holds a time for each recipient before which none is due.
--include message

local function appears_at(m) return options_of(m).appears_at end

local function add_to_schedule(m)
  call('ZADD', K.SCHEDULE .. m.to, appears_at(m), m.id)
  call('ZADD', K.SCHEDULES, 'LT', appears_at(m), m.to)
end

local function plan_schedule(key)
  local first = call('ZRANGE', K.SCHEDULE .. key, 0, 0, 'WITHSCORES')[2]
  -- What is left over goes behind the others that are due.
  if first then call('ZADD', K.SCHEDULES, math.max(first, now), key) else call('ZREM', K.SCHEDULES, key) end
end

local function remove_from_schedule(m)
  call('ZREM', K.SCHEDULE .. m.to, m.id)
  if call('EXISTS', K.SCHEDULE .. m.to) == 0 then call('ZREM', K.SCHEDULES, m.to) end
end
