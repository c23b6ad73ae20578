-- A message's record: fields joined by \31. store/records.py reads the same layout.
--   changing: state, delivery, attempts, entry (its place in the line), history
--   fixed:    time, recipient, thread, deadline, priority, size, source, supersede key,
--             event id, subject
-- The history is facts joined by \30, each "what milliseconds-since-stored detail".
--include base

local RECORD = '^(%l+)\31(%l+)\31(%d+)\31([^\31]*)\31([^\31]*)\31'
  .. '((%d+)\31([^\31]+)\31(%x*)\31(%d*)\31(%l+)\31(%d+)\31([^\31]+)\31([^\31]*)\31.*)$'
local LONGEST_HISTORY = 16000

local function parse(id, record)
  local state, delivery, attempts, entry, history, fixed,
    at, to, thread, deadline, priority, size, source, supersede = record:match(RECORD)
  return {
    id = id, state = state, delivery = delivery, attempts = tonumber(attempts), entry = entry,
    history = history, fixed = fixed, at = at, to = to:lower(), thread = thread,
    deadline = deadline ~= '' and tonumber(deadline), priority = priority, size = size,
    source = source, supersede = supersede,
  }
end

local function record_of(m)
  return m.state .. '\31' .. m.delivery .. '\31' .. m.attempts .. '\31' .. m.entry .. '\31'
    .. m.history .. '\31' .. m.fixed
end

local function save(m)
  local record = record_of(m)
  call('HSET', K.MESSAGES, m.id, record)
  return record
end

local function note(m, what, detail)
  local fact = what .. ' ' .. (now - m.at)
  if detail and detail ~= '' then fact = fact .. ' ' .. detail:gsub('[\30\31]', ' ') end
  local history = m.history
  if #history > LONGEST_HISTORY then
    -- Keep the first fact, which may be "held", and the newer half.
    history = history:match('^[^\30]*') .. (history:match('\30.*', LONGEST_HISTORY / 2) or '')
  end
  m.history = history == '' and fact or history .. '\30' .. fact
end

local function is_waiting(m) return m.state == 'unread' or m.state == 'held' end

-- Held and never approved: its body is for whoever decides, not for the recipient.
local function is_withheld(m)
  return m.history:find('^held ') ~= nil and not m.history:find('\30approved ')
end
