#!lua flags=allow-oom
-- One look by an agent's waiting hook: its heartbeat, and the DING if one is due.
--
-- ARGV: recipient, session, the waiter's token and its age in milliseconds, and 'opens' (the
--       session has just begun), 'takes_over' (from the session's earlier waiter) or 'goes_on';
--       then any ruling, as JSON.
-- Returns {'ring', unread}, {'ask', question for the wake policy}, {'leave'}
-- or {'wait', milliseconds or 0 for "until more arrives", now}.
--include agents/turns
--include delivery/rulings
--include delivery/watermark
--include guard

local HEARTBEAT_MILLIS, LIFETIME_MILLIS = 4000, 12000

local to, id, token, step = recipient(ARGV[1]), ARGV[2], ARGV[3], ARGV[5]
if not (to and has_waiter(to)) then return {'leave'} end
local agent, session = agent_of(to), session_of(to, id)
local unanswered = agent.unanswered

if unanswered and unanswered.waiter == token then return {'ring', unanswered.unread} end
if step == 'goes_on' and session.waiter ~= token then return {'leave'} end

-- While Redis was away, a later waiter of this session may have got in first, and rung.
local is_overtaken = session.waiter and (agent.rung_at or 0) > now - ARGV[4]
if step == 'opens' and is_overtaken then step = 'takes_over' end

local is_new = session.waiter ~= token
if is_new or session.open_until < now + LIFETIME_MILLIS - HEARTBEAT_MILLIS then
  session.waiter, session.open_until = token, now + LIFETIME_MILLIS
  if is_new and step == 'opens' then
    session.active_at, agent.unanswered, unanswered = now, nil, nil
    drop_turn(to, session)
    wake_again(to)
  end
  recover_lost_turns(to)
  if is_new and step == 'opens' and to.on_resume == 'stage' then
    session.staged_at = end_of_queue(to) and time_of(end_of_queue(to))
  end
  save_agent(to)
end

if catch_up_with_watermark(to) then return {'wait', 1, now} end
local last = end_of_queue(to)
local is_rung = unanswered and unanswered.session == id and now - unanswered.since < ANSWER_MILLIS
if not last or time_of(last) <= (session.staged_at or 0) or is_rung or to.status ~= 'active'
  or listener_of(to) ~= id or has_started_turn(to, id) then
  return {'wait', 0, now}
end
local page = call('XRANGE', K.QUEUE .. to.key, '-', '+', 'COUNT', K.PAGE)
local entries = outside_started_turns(to, page)
if #entries == 0 then return {'wait', 0, now} end
to.has_lanes, to.next_entry = false, entries[1]
if not ARGV[6] then
  local question = question_about(to)
  return question and {'ask', question} or {'wait', 1, now}
end
local is_followed, outcome = guarded(to.key, follow_ruling, to, cjson.decode(ARGV[6]))
if not is_followed then return {'wait', 0, now} end
if outcome ~= 'go' then return {'wait', 1, now} end

if mark_entries(to, entries) == 0 then return {'wait', 1, now} end
-- A watermark would cover the messages of started turns too.
if start_of_queue(to) and call('ZCOUNT', K.LEASED .. to.key, '(' .. now, '+inf') == 0 then
  call('HSET', K.WATERMARKS, to.key, last[1])
end

local unread = call('ZCARD', folder_key('unread', to.key)) - (#page - #entries)
agent.rung_at, agent.unanswered = now, {session = id, since = now, waiter = token, unread = unread}
session.open_until = now + LONGEST_OPEN_MILLIS
save_agent(to)
count_wake(to, token .. now)
plan_reminder(to)
return {'ring', unread}
