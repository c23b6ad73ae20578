-- The index of supersede keys. A key has at most one holder that is held, and one that is unread or
-- scheduled. Each is kept with the time at which it was handed in.
--include message

local function supersede_field(m, state)
  return CODE[state == 'held' and state or 'unread'] .. '\31' .. m.source .. '\31' .. m.supersede
end

-- The id and the time of the message in `state` that holds the key of `m`.
local function holder_of(m, state)
  local holder = call('HGET', K.SUPERSEDE .. m.to, supersede_field(m, state))
  if not holder then return nil end
  -- A time ahead of now is from before the clock was set back, and so earlier than any since.
  local born = tonumber(holder:sub(#m.id + 1))
  return holder:sub(1, #m.id), born <= now and born or 0
end

local function hold_key(m, born)
  local _, rival_born = holder_of(m, m.state)
  if (rival_born or 0) > born then return end
  call('HSET', K.SUPERSEDE .. m.to, supersede_field(m, m.state), m.id .. born)
end

-- When it was handed in, if it holds its key.
local function born_of(m)
  local id, born = holder_of(m, m.state)
  return id == m.id and born
end

local function drop_key(m)
  if born_of(m) then call('HDEL', K.SUPERSEDE .. m.to, supersede_field(m, m.state)) end
end
