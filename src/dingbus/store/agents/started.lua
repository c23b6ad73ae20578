-- Keeping an agent's sessions from what a started turn has. delivery/cycle.lua leases a lane only
-- while no session is open, and that lease is the turn's claim to its messages.
--include queue
--export has_started_turn, is_in_started_turn, outside_started_turns, spare_lapsed_turns

-- The half marks a lease that has been spared since it was last renewed.
local GRACE_MILLIS = 3000.5

-- A lease also runs out while Redis is away, though its turn goes on. So whoever first finds that it
-- has gives its worker the time to renew it.
local function spare_lapsed_turns(to)
  if to.has_spared or not starts_agent(to) then return end
  to.has_spared = true
  local lapsed = call('ZRANGEBYSCORE', K.LEASED .. to.key, '-inf', now, 'WITHSCORES')
  for index = 1, #lapsed, 2 do
    if tonumber(lapsed[index + 1]) % 1 == 0 then call('ZADD', K.LEASED .. to.key, now + GRACE_MILLIS, lapsed[index]) end
  end
end

local function is_in_started_turn(m, to)
  spare_lapsed_turns(to)
  return starts_agent(to) and is_in_lane_lease(m, to)
end

-- Those of the entries that no started turn has.
local function outside_started_turns(to, entries)
  if not starts_agent(to) or call('EXISTS', K.LEASED .. to.key) == 0 then return entries end
  local ids, outside = {}, {}
  for index, entry in ipairs(entries) do ids[index] = entry[2][2] end
  for index, m in ipairs(look_up_all(ids)) do
    if not (m and is_in_started_turn(m, to)) then outside[#outside + 1] = entries[index] end
  end
  return outside
end

-- Its user may open a conversation in which a started turn is still running.
local function has_started_turn(to, conversation)
  if not starts_agent(to) then return false end
  spare_lapsed_turns(to)
  for _, lane in ipairs(call('ZRANGEBYSCORE', K.LEASED .. to.key, '(' .. now, '+inf')) do
    if call('HGET', K.CONVERSATIONS .. to.key, lane:sub(2)) == conversation then return true end
  end
  return false
end
