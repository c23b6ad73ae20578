-- A message's record: fields joined by \31. store/records.py reads the same layout.
--   changing: state, delivery, attempts, entry (its place in the line), history
--   fixed:    lag, recipient, thread, deadline, priority, size, source, supersede key,
--             event id, subject
-- The history is facts joined by \30, each "what milliseconds-since-stored detail".
-- The id holds the time of storing. The lag is how far the id was ahead of the clock: empty,
-- unless the clock had been set back. Words that are in every record are cut to one character.
--include base

local RECORD = '^(.)\31(.)\31(%d+)\31([^\31]*)\31([^\31]*)\31'
  .. '((%-?%d*)\31([^\31]+)\31(%x*)\31(%d*)\31(.)\31(%d+)\31([^\31]+)\31([^\31]*)\31.*)$'
local LONGEST_HISTORY = 16000

local CODE = {
  held = 'h', unread = 'u', read = 'r', archived = 'a', withdrawn = 'w', superseded = 's',
  expired = 'e', forwarded = 'f', unavailable = 'x',
  queued = 'Q', attempted = 'A', delivered = 'D', failed = 'F',
  high = '0', normal = '1', low = '2',
}
local WORD = {}
for word, code in pairs(CODE) do WORD[code] = word end
local SHORT_FACT = {attempted = 'A', delivered = 'D', read = 'r', archived = 'a'}

-- In two halves, because Lua's strtoul may be 32 bits wide.
local function number_in(id)
  return tonumber(id:sub(1, 7), 16) * 0x1000000 + tonumber(id:sub(8), 16)
end

local function parse(id, record)
  local state, delivery, attempts, entry, history, fixed,
    lag, to, thread, deadline, priority, size, source, supersede = record:match(RECORD)
  return {
    id = id, state = WORD[state], delivery = WORD[delivery], attempts = tonumber(attempts),
    entry = entry, history = history, fixed = fixed,
    at = math.floor(number_in(id) / 1000) - (lag == '' and 0 or lag), to = to:lower(), thread = thread,
    deadline = deadline ~= '' and tonumber(deadline), priority = WORD[priority], size = size,
    source = source, supersede = supersede,
  }
end

local function record_of(m)
  return CODE[m.state] .. '\31' .. CODE[m.delivery] .. '\31' .. m.attempts .. '\31' .. m.entry
    .. '\31' .. m.history .. '\31' .. m.fixed
end

local function save(m)
  local record = record_of(m)
  call('HSET', K.MESSAGES, m.id, record)
  return record
end

local function note(m, what, detail)
  local fact = (SHORT_FACT[what] or what) .. ' ' .. (now - m.at)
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
