#!lua flags=allow-oom
-- What an agent's hooks report. A notice is offered, then shown, and read when its turn finishes;
-- one that stops short of that comes again.
--
-- ARGV: recipient, session, the report as JSON: what, turn, program, and for a prompt is_ding,
--       is_one_shot, room and overhead (bytes for all the notices, and for the frame of each).
-- Returns for a prompt {{records}, how many unread messages are not in this turn}.
--include agents/turns

local FOR_EVER = 9999999999999
local MOST_NOTICES = 50

local to, id, report = recipient(ARGV[1]), ARGV[2], cjson.decode(ARGV[3])
-- Hooks may be left behind in the program that the recipient used before.
if not to or (report.program and has_hooks(to) and report.program ~= to.transport) then
  return false
end
local agent = agent_of(to)

-- A script that runs the agent once must not take the mail of the one that is waiting for it.
if report.is_one_shot and not agent.sessions[id] and not away_since(to) then return {{}, 0} end

local session = session_of(to, id)

local function seen_alive()
  local ding = agent.unanswered
  local silent = ding and ding.session ~= id and agent.sessions[ding.session]
  if to.codex and silent and not silent.turn and now - ding.since > ANSWER_MILLIS then
    silent.open_until = math.min(silent.open_until, ding.since)
  end
  session.active_at, session.staged_at, agent.unanswered = now, nil, nil
  if not has_waiter(to) then
    session.open_until, session.process = FOR_EVER, report.process
  elseif session.open_until > 0 then
    -- Its next waiter is still starting.
    session.open_until = math.max(session.open_until, now + 10000)
  end
end

local function confirm_wake()
  for _, m in ipairs(owed_attention(to)) do
    if still_deliverable(m, to) and not is_in_started_turn(m, to) then
      -- A worker acknowledges its DING later than the agent can see it.
      if m.entry ~= '' then mark_delivered(m) end
      if last_fact(m) == 'delivered' then
        note(m, 'confirmed')
        save(m)
      end
    end
  end
end

local reports = {}

function reports.prompt()
  -- Once its DING is taken, a session is again only as alive as its next waiter.
  if has_waiter(to) and report.is_ding then
    session.open_until = math.min(session.open_until, now)
  end
  seen_alive()
  -- A prompt within a running turn has that turn's id.
  if report.turn == '' or report.turn ~= session.turn then drop_turn(to, session) end
  release(to, session.offered)
  recover_lost_turns(to)
  if report.is_ding and to.status == 'active' then confirm_wake() end
  budget = BUDGET -- However much that took, the turn gets its notices.
  local notices = take_notices(to, {
    invocation = report.turn, started_at = now, limit = MOST_NOTICES, room = report.room,
    length_of = function(m) return report.overhead + #m.content + m.size end,
  })
  for _, m in ipairs(notices) do
    dequeue(m)
    save(m)
  end
  local ids, records = ids_and_records(notices)
  if #notices > 0 then plan_reminder(to) end
  -- The hook turns away a DING that brings nothing, so that starts no turn.
  if #notices > 0 or not report.is_ding then session.turn = report.turn end
  session.offered = #notices > 0 and ids or nil
  local unread = call('ZCARD', folder_key('unread', to.key)) - (to.in_started_turns or 0)
  return {records, math.max(unread - call('HLEN', K.TAKEN .. to.key), 0)}
end

function reports.shown()
  if session.offered and report.turn == session.turn then
    session.shown, session.offered = (session.shown or '') .. ' ' .. session.offered, nil
  end
end

function reports.finished()
  seen_alive()
  for _, m in ipairs(report.turn == session.turn and load_all(session.shown) or {}) do
    if m.state == 'unread' then move(m, 'read') end
  end
  drop_turn(to, session)
end

-- Another wake at once would fail in the same way, so this is left to the reminders.
function reports.failed() drop_turn(to, session) end

function reports.closed()
  if report.waiter and report.waiter ~= session.waiter then return end
  if report.dead and report.dead ~= session.process then return end
  session.open_until, session.waiter, session.process = math.min(session.open_until, now), nil, nil
  -- A DING that was sent to a dead session will never be taken.
  if not recover_lost_turns(to) and report.dead then wake_again(to) end
  drop_turn(to, session)
end

local reply = reports[report.what]()
save_agent(to)
return reply or true
