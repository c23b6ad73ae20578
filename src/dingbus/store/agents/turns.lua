-- An agent's sessions, and what becomes of the notices of a turn that does not finish.
--include inbox/notices
--include agents/reminders
--include agents/started

local MOST_SESSIONS = 16

local function forget_oldest_session(sessions)
  local total, oldest = 0, nil
  for id, session in pairs(sessions) do
    total = total + 1
    if not oldest or session.active_at < sessions[oldest].active_at then oldest = id end
  end
  if total >= MOST_SESSIONS then sessions[oldest] = nil end
end

local function session_of(to, id)
  local sessions = agent_of(to).sessions
  if not sessions[id] then
    forget_oldest_session(sessions)
    sessions[id] = {active_at = now, open_until = 0}
  end
  return sessions[id]
end

local function release(to, ids)
  for id in (ids or ''):gmatch('%x+') do
    if call('HDEL', K.TAKEN .. to.key, id) == 1 then signal(to.key) end
  end
end

local function drop_turn(to, session)
  release(to, session.offered)
  release(to, session.shown)
  session.turn, session.offered, session.shown = nil, nil, nil
end

local function wake_again(to)
  call('HDEL', K.WATERMARKS, to.key)
  local running = in_running_turns(to)
  for _, m in ipairs(owed_attention(to)) do
    if m.entry == '' and not running[m.id] then requeue(m, to) end
  end
end

-- Returns whether any session had ended in the middle of a turn.
local function recover_lost_turns(to)
  local found = false
  for _, session in pairs(agent_of(to).sessions) do
    if session.turn and session.open_until > 0 and not is_open(session) then
      found = found or session.offered or session.shown
      drop_turn(to, session)
    end
  end
  if found then wake_again(to) end
  return found
end

local function mark_delivered(m)
  dequeue(m)
  m.delivery = 'delivered'
  note(m, 'delivered')
end
