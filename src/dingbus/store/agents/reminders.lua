-- Reminding an agent of what it was woken for and left unread, and giving up on that.
--include state
--include agents/listeners
--export first_gap, plan_reminder, owed_attention, in_running_turns, remind

local MOST_REMINDERS = 3
-- One message in the queue is enough for a DING, and the newest are the last to be given up on.
local MOST_REMINDED = 150
-- An interrupted turn never says that it ended.
local LONGEST_TURN_MILLIS = 3600000

local function first_gap(to) return math.ceil((to.remind_after or 300) * 1000) end

local function plan_reminder(to) call('ZADD', K.REMINDERS, 'LT', now + first_gap(to), to.key) end

-- Of the newest unread messages, those that asked for a DING and have not been given up on.
local function owed_attention(to)
  local owed = {}
  for _, m in ipairs(look_up_all(ids_in(to.key, {'unread'}, '', MOST_REMINDED, true))) do
    local is_exempt = m.delivery == 'failed' or m.marks.no_wake or m.marks.ignored
    if apply_deadline(m).state == 'unread' and not is_exempt then table.insert(owed, 1, m) end
  end
  return owed
end

local function in_running_turns(to)
  local ids = {}
  for _, session in pairs(agent_of(to).sessions) do
    if is_open(session) and now - session.active_at < LONGEST_TURN_MILLIS then
      for id in (session.shown or ''):gmatch('%x+') do ids[id] = true end
    end
  end
  return ids
end

-- Each gap is twice the last.
local function is_due_for_reminder(m, to)
  local _, at = last_fact(m)
  return not is_recent(at, first_gap(to) * 2 ^ (m.marks.reminders or 0))
end

-- Returns whether anything is left to watch.
local function remind(to)
  if to.status == 'retired' or not (has_waiter(to) or to.codex or to.tmux) then return false end
  local _, session = listener_of(to)
  -- What a session leaves unread when it ends is for a started turn, where there are such.
  local is_away = has_hooks(to) and not (session and is_open(session)) and not starts_agent(to)
  if to.status == 'paused' or is_away then
    return call('EXISTS', folder_key('unread', to.key)) == 1
  end
  local owed, running, ignored, has_told = owed_attention(to), in_running_turns(to), 0, false
  for _, m in ipairs(owed) do
    local is_due = m.entry == '' and not running[m.id] and is_due_for_reminder(m, to)
    if is_due and (m.marks.reminders or 0) < MOST_REMINDERS then
      m.marks.reminders = (m.marks.reminders or 0) + 1
      note(m, 'reminded')
      requeue(m, to)
    elseif is_due then
      m.marks.ignored, ignored = true, ignored + 1
      note(m, 'ignored')
      save(m)
      if not is_alert(m.source) then
        report_setback('ignored', m, not has_told)
        has_told = true
      end
    end
  end
  return #owed > ignored
end
