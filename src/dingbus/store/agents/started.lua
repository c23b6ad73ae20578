-- Keeping an agent's sessions from what a started turn has. delivery/cycle.lua leases a lane only
-- while no session is open, and that lease is the turn's claim to its messages.
--include queue
--export has_started_turn, is_in_started_turn, outside_started_turns

local function is_in_started_turn(m, to) return starts_agent(to) and is_in_lane_lease(m, to) end

-- Those of the entries that no started turn has.
local function outside_started_turns(to, entries)
  if not starts_agent(to) or call('EXISTS', K.LEASED .. to.key) == 0 then return entries end
  local ids, outside = {}, {}
  for index, entry in ipairs(entries) do ids[index] = entry[2][2] end
  for index, m in ipairs(look_up_all(ids)) do
    if not (m and is_in_lane_lease(m, to)) then outside[#outside + 1] = entries[index] end
  end
  return outside
end

-- Its user may open a conversation in which a started turn is still running.
local function has_started_turn(to, conversation)
  if not starts_agent(to) then return false end
  for _, lane in ipairs(call('ZRANGEBYSCORE', K.LEASED .. to.key, '(' .. now, '+inf')) do
    if call('HGET', K.CONVERSATIONS .. to.key, lane:sub(2)) == conversation then return true end
  end
  return false
end
