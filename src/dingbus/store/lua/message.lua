-- A message's record is two values, each of fields joined by \31. store/records.py reads them too.
--   in K.STATES:    state, delivery and attempts as one word; entry (its place in the queue);
--                   marks; history
--   in K.CONTENTS:  lag, recipient, thread, deadline, options, priority, size, source,
--                   supersede key, event id, subject
-- A small body is attached: the content then begins with '+', and the body's bytes follow it.
-- Marks and options are JSON objects, or empty. A key that this version does not know is kept.
-- Marks hold what the rules must remember. The history is only for people, and is trimmed: facts
-- joined by \30, each "what milliseconds-since-stored detail".
-- The id holds the time of storing. The lag is how far the id was ahead of the clock: empty,
-- unless the clock had been set back.
--include base
--include ids

local STATE = '^(.)(.)(%d+)\31([^\31]*)\31([^\31]*)\31(.*)$'
local CONTENT = '^(%+?)(%-?%d*)\31([^\31]+)\31(%x*)\31(%d*)\31[^\31]*\31(.)\31(%d+)\31([^\31]+)\31([^\31]*)'
local LONGEST_HISTORY = 16000

local CODE, WORD = K.CODES, {}
for word, code in pairs(CODE) do WORD[code] = word end
local SHORT_FACT = K.SHORT_FACTS

local function parse(id, changing, content)
  spend(2 + (#changing + #content) / 256)
  local state, delivery, attempts, entry, marks, history = changing:match(STATE)
  local plus, lag, to, thread, deadline, priority, size, source, supersede = content:match(CONTENT)
  local body = plus == '+' and content:sub(#content - size + 1)
  if body then content = content:sub(2, #content - size) end
  return {
    id = id, state = WORD[state], delivery = WORD[delivery], attempts = tonumber(attempts),
    entry = entry, marks = marks == '' and {} or cjson.decode(marks), history = history,
    content = content, at = time_in(id) - (lag == '' and 0 or lag), to = to:lower(),
    thread = thread, deadline = deadline ~= '' and tonumber(deadline), priority = WORD[priority],
    size = tonumber(size), source = source, supersede = supersede, body = body,
  }
end

-- The message as it is stored, or nil. A script that may write uses `load` instead.
local function look_up(id)
  local changing = call('HGET', K.STATES, id)
  return changing and parse(id, changing, call('HGET', K.CONTENTS, id)) or nil
end

-- The same for a page of ids, with false where there is none.
local function look_up_all(ids)
  if #ids == 0 then return {} end
  local found, contents = call('HMGET', K.STATES, unpack(ids)), call('HMGET', K.CONTENTS, unpack(ids))
  for index, id in ipairs(ids) do
    found[index] = found[index] and parse(id, found[index], contents[index])
  end
  return found
end

local function options_of(m)
  if not m.options then
    local json = m.content:match('^' .. ('[^\31]*\31'):rep(4) .. '([^\31]*)')
    m.options = json == '' and {} or cjson.decode(json)
  end
  return m.options
end

local function state_of(m)
  return CODE[m.state] .. CODE[m.delivery] .. m.attempts .. '\31' .. m.entry .. '\31'
    .. (next(m.marks) and cjson.encode(m.marks) or '') .. '\31' .. m.history
end

-- A message as scripts return it.
local function record_of(m) return m.id .. state_of(m) .. '\31' .. m.content end

local function save(m) call('HSET', K.STATES, m.id, state_of(m)) end

local function body_of(m)
  spend(m.size / 1024)
  return m.body or call('HGET', K.BODIES, m.id)
end

-- False for a large one, which the caller fetches by itself.
local function small_body_of(m) return m.size <= K.SMALL_BODY_BYTES and body_of(m) end

local function note(m, what, detail)
  local fact = (SHORT_FACT[what] or what) .. ' ' .. (now - m.at)
  if detail and detail ~= '' then fact = fact .. ' ' .. detail:gsub('[\30\31]', ' ') end
  local history = m.history
  if #history > LONGEST_HISTORY then
    -- Keep the first fact and the newer half.
    history = history:match('^[^\30]*') .. (history:match('\30.*', LONGEST_HISTORY / 2) or '')
  end
  m.history = history == '' and fact or history .. '\30' .. fact
end

-- What happened last, when, and its detail.
local function last_fact(m)
  local what, offset, detail = ('\30' .. m.history):match('.*\30(%S+) (%-?%d+) ?(.*)$')
  return WORD[what] or what or 'stored', m.at + (offset or 0), detail
end

-- From when its age counts.
local function waiting_since(m) return m.marks.waiting_since or m.at end

local WAITING = {scheduled = true, held = true, unread = true}

local function is_waiting(m) return WAITING[m.state] == true end
local function is_past_deadline(m) return m.deadline and m.deadline <= now and is_waiting(m) end
