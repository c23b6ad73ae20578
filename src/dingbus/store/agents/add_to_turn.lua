#!lua flags=allow-oom
-- An agent fetches a message by itself. Like a notice, it is read when the turn finishes.
--
-- ARGV: the id, and the session, or '' for the one that began a turn last.
-- Returns false unless the message is unread and a started turn has it, or that session of its
-- recipient is in a turn.
--include agents/turns

-- Finishing a turn is one script. What is past this stays unread, and comes with a later turn.
local MOST_IN_A_TURN = 250

local function running_session(to, wanted)
  local found
  for id, session in pairs(agent_of(to).sessions) do
    local matches = id == wanted or (wanted == '' and is_open(session))
    if matches and session.turn and (not found or session.active_at > found.active_at) then
      found = session
    end
  end
  return found
end

local m = load(ARGV[1])
if not m or m.state ~= 'unread' then return false end
local to = recipient(m.to)
if is_in_started_turn(m, to) then return true end -- Its end decides, and a failure is tried again.
local session = running_session(to, ARGV[2])
if not session then return false end

local shown = session.shown or ''
if not shown:find(m.id, 1, true) and #shown < MOST_IN_A_TURN * (#m.id + 1) then
  dequeue(m)
  take(m, session.turn)
  plan_reminder(to)
  session.shown = shown .. ' ' .. m.id
  save_agent(to)
end
return true
