#!lua flags=allow-oom
-- What a worker asks before it wakes an agent, and says afterwards.
--
-- ARGV: recipient, then 'ask', or 'rung', the session ('' for none) and the time of asking.
-- Returns for 'ask' {'ring', unread, session, now}, or one of
--   'read'      nothing waits any more
--   'unknown'   no session has reported       'staged'    it waits for the first prompt
--   'covered'   an earlier DING is still queued, and will bring these messages too
--include agents/reminders

local QUEUED_WHILE_CLOSED_MILLIS = 600000

local to = recipient(ARGV[1])
local agent = agent_of(to)

if ARGV[2] == 'rung' then
  local id, earlier = ARGV[3], agent.unanswered
  local session = agent.sessions[id]
  if session and session.active_at < tonumber(ARGV[4]) then
    agent.unanswered = earlier and earlier.session == id and earlier or {session = id, since = now}
  end
  agent.rung_at = now
  save_agent(to)
  count_wake(to, ARGV[4])
  return true
end

if not end_of_queue(to) then return {'read'} end
plan_reminder(to)

local id, session = '', nil
if has_hooks(to) then
  id, session = listener_of(to)
  if not session then return {'unknown'} end
  if not is_open(session) and to.on_resume == 'stage' then return {'staged'} end
  local patience = is_open(session) and ANSWER_MILLIS or QUEUED_WHILE_CLOSED_MILLIS
  if agent.unanswered and agent.unanswered.session == id and now - agent.rung_at < patience then
    return {'covered'}
  end
end
return {'ring', call('ZCARD', folder_key('unread', to.key)), id, now}
