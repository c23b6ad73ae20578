-- Reminding an agent of what it was woken for and left unread, and giving up on that.
--include state
--include listening

local MOST_REMINDERS = 3
local MOST_REMINDED = 2000
-- An interrupted turn never says that it ended.
local LONGEST_TURN_MILLIS = 3600000

local function first_gap(to) return math.ceil((to.remind_after or 300) * 1000) end

local function plan_reminder(to) call('ZADD', K.REMINDERS, 'NX', now + first_gap(to), to.key) end

-- The unread messages that asked for a DING and have not been given up on.
local function owed_attention(to)
  local owed = {}
  for _, id in ipairs(ids_in(to.key, {'unread'}, '', MOST_REMINDED, true)) do
    local m = load(id)
    local facts = '\30' .. m.history
    local is_exempt = m.delivery == 'failed' or facts:find('\30no%-wake ') or facts:find('\30ignored ')
    if m.state == 'unread' and not is_exempt then table.insert(owed, 1, m) end
  end
  return owed
end

local function rejoin_line(m, to)
  m.attempts = 0
  join_line(m)
  save(m)
  mark_due(to)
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

-- When the next step is due, and how many reminders there have been. Each gap is twice the last.
local function next_step(m, to)
  local _, reminders = m.history:gsub('\30reminded ', '')
  local last_fact = m.at + (('\30' .. m.history):match('.*\30%S+ (%-?%d+)') or 0)
  return last_fact + first_gap(to) * 2 ^ reminders, reminders
end

-- Each sender hears of its own mail; of the events, the oldest stands for all.
local function report_ignored(messages)
  local has_reported_event = false
  for _, m in ipairs(messages) do
    note(m, 'ignored')
    save(m)
    local is_event = not is_mail(m.source) and not is_alert(m.source)
    if not (is_event and has_reported_event) then report_trouble(m, 'ignored') end
    has_reported_event = has_reported_event or is_event
  end
end

-- Returns whether anything is left to watch.
local function remind(to)
  if to.status == 'retired' or not (to.claude or to.codex or to.tmux) then return false end
  local _, session = listener_of(to)
  if to.status == 'paused' or (has_hooks(to) and not (session and is_open(session))) then
    return call('EXISTS', folder_key('unread', to.key)) == 1
  end
  local owed, running, ignored = owed_attention(to), in_running_turns(to), {}
  for _, m in ipairs(owed) do
    local due, reminders = next_step(m, to)
    if m.entry == '' and not running[m.id] and due <= now then
      if reminders < MOST_REMINDERS then
        note(m, 'reminded')
        rejoin_line(m, to)
      else
        ignored[#ignored + 1] = m
      end
    end
  end
  report_ignored(ignored)
  return #owed > #ignored
end

-- A recipient is looked at once per gap, so reminders never come closer together than that.
local function remind_due()
  for _, key in ipairs(call('ZRANGEBYSCORE', K.REMINDERS, '-inf', now, 'LIMIT', 0, 10)) do
    call('ZREM', K.REMINDERS, key)
    local to = recipient(key)
    if to and remind(to) then plan_reminder(to) end
  end
end
