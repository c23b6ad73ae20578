#!lua flags=allow-oom
-- One step of turning format 1 into format 2. Each step moves some of the old keys' contents into
-- new keys, so what is left in the old ones is the progress, whoever runs the next step.
--
-- Returns {messages done, messages in all}, or false once the store is in another format.
--without format
--include by_source
--include finding
--include migrations/format_1
--include supersede

local TROUBLES, SOURCES_SEEN, SOURCE_STREAM = 'dingbus:d:troubles', 'dingbus:d:sources:', 'dingbus:d:from:'
-- State, delivery, attempts, entry, history; lag, recipient, thread, deadline; and the rest.
local RECORD = '^(.)\31(.)\31(%d+)\31([^\31]*)\31([^\31]*)\31(%-?%d*\31([^\31]+)\31%x*\31%d*\31)()'

local format = call('GET', K.FORMAT)
if format and format ~= '1' and format ~= K.MIGRATING_TO_2 then return false end
-- A client may not write this key, so it changes nothing. A process of format 1 stops at it.
if format ~= K.MIGRATING_TO_2 then call('SET', K.FORMAT, K.MIGRATING_TO_2) end
local cursor = call('HGET', K.MIGRATION, 'cursor') or '0'
call('HSET', K.MIGRATION, 'cursor', cursor)

-- Returns its state, its content and its recipient.
local function split(record)
  local state, delivery, attempts, entry, history, head, to, rest = record:match(RECORD)
  spend(8 + #record / 256)
  return state .. delivery .. attempts .. '\31' .. entry .. '\31\31' .. history,
    head .. '\31' .. record:sub(rest), to:lower()
end

local function with_marks(id, state, content)
  local m = parse(id, state, content)
  m.marks = marks_from_history(m)
  return m
end

local function convert_supersede_key(m)
  local field = m.source .. '\31' .. m.supersede
  local holder = call('HGET', K.SUPERSEDE .. m.to, field)
  local is_holder = holder and holder:sub(1, #m.id) == m.id
  if is_holder then call('HDEL', K.SUPERSEDE .. m.to, field) end
  hold_key(m, is_holder and tonumber(holder:sub(#m.id + 1)) or m.at)
end

local function convert_messages()
  local next_cursor, found = unpack(call('HSCAN', K.FORMAT_1_MESSAGES, cursor, 'COUNT', 250))
  local ids, states, contents, inboxes = {}, {}, {}, {}
  for index = 1, #found, 2 do
    if not has_budget() then
      next_cursor = cursor
      break
    end
    local id, state, content, to = found[index], split(found[index + 1])
    -- Most have ended with only the short facts, and need no closer look.
    if state:find('^[uh]') or state:find('[\30\31]%l%l') then
      local m = with_marks(id, state, content)
      state = state_of(m)
      if not is_waiting(m) then index_failure(m) end
      if m.supersede ~= '' and is_waiting(m) then convert_supersede_key(m) end
    end
    ids[#ids + 1], inboxes[to] = id, true
    states[index], states[index + 1], contents[index], contents[index + 1] = id, state, id, content
  end
  call('HSET', K.MIGRATION, 'cursor', next_cursor)
  if #ids == 0 then return end
  for to in pairs(inboxes) do call('SADD', K.MIGRATION_INBOXES, to) end
  call('HSET', K.STATES, unpack(states))
  call('HSET', K.CONTENTS, unpack(contents))
  call('HDEL', K.FORMAT_1_MESSAGES, unpack(ids))
end

local function convert_pending_alerts()
  local found = call('HRANDFIELD', TROUBLES, K.PAGE, 'WITHVALUES')
  for index = 1, #found, 2 do
    local cause, stored = found[index], found[index + 1]
    call('HSET', K.PENDING_ALERTS, cause, record_of(with_marks(stored:sub(1, 13), split(stored:sub(14)))))
    call('HDEL', TROUBLES, cause)
  end
end

-- Format 1 had a stream for every source, whose entries' ids were those of the messages, in decimal.
local function convert_source_index(to)
  while has_budget() do
    local source = call('SRANDMEMBER', SOURCES_SEEN .. to)
    if not source then return call('SREM', K.MIGRATION_INBOXES, to) end
    local stream, ids = SOURCE_STREAM .. to .. ':' .. source, {}
    local entries = call('XRANGE', stream, '-', '+', 'COUNT', K.PAGE + 1)
    local following = #entries > K.PAGE and table.remove(entries)
    for index, entry in ipairs(entries) do ids[index] = id_at(entry[1]:match('^%d+')) end
    if #ids > 0 then index_by_source(to, source, ids) end
    spend(2 * #ids)
    if following then
      call('XTRIM', stream, 'MINID', following[1])
    else
      call('DEL', stream)
      call('SREM', SOURCES_SEEN .. to, source)
    end
  end
end

if call('EXISTS', K.FORMAT_1_MESSAGES) == 1 then
  convert_messages()
elseif call('EXISTS', TROUBLES) == 1 then
  convert_pending_alerts()
elseif call('EXISTS', K.MIGRATION_INBOXES) == 1 then
  for _, to in ipairs(call('SRANDMEMBER', K.MIGRATION_INBOXES, K.PAGE)) do convert_source_index(to) end
else
  call('DEL', K.MIGRATION)
  call('SET', K.FORMAT, '2')
  return false
end
local done = call('HLEN', K.STATES)
return {done, done + call('HLEN', K.FORMAT_1_MESSAGES)}
