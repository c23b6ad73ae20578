-- Leasing a due recipient together with the head of its line.
--include acknowledge

local MOST_COALESCED = 5000
local LISTED_WHEN_COALESCED = 50
local LARGEST_INLINE_BODY = 16384
-- A crash is not the handler's failure, but a message that keeps killing workers must end.
local CRASHES_FORGIVEN = 3

local function read_line(to, from, limit)
  local reply = call(
    'XREADGROUP', 'GROUP', K.GROUP, 'host', 'COUNT', limit, 'STREAMS', K.LINE .. to.key, from)
  return reply and reply[1] and reply[1][2] or {}
end

-- Pending entries first: they are older than any new one.
local function head_of_line(to, limit)
  local entries = read_line(to, '0', limit)
  if #entries < limit then
    for _, entry in ipairs(read_line(to, '>', limit - #entries)) do entries[#entries + 1] = entry end
  end
  return entries
end

local function deliverable_messages(to, limit)
  local entries, ids, messages = head_of_line(to, limit), {}, {}
  for index, entry in ipairs(entries) do ids[index] = entry[2] and entry[2][2] or '' end
  local records = #ids > 0 and call('HMGET', K.MESSAGES, unpack(ids))
  for index, entry in ipairs(entries) do
    local m = records[index] and load(ids[index], records[index])
    if not (m and m.entry == entry[1] and still_deliverable(m, to)) then
      drop_entries(to.key, {entry[1]})
    elseif m.attempts >= to.max_attempts + CRASHES_FORGIVEN then
      note(m, 'error', 'its worker stopped in the middle of the DING')
      give_up(m)
      save(m)
    else
      m.record = records[index]
      messages[#messages + 1] = m
    end
  end
  return messages
end

-- {unread count, {id .. record of the oldest}}
local function summary_of(to)
  local listed = {}
  for _, id in ipairs(ids_in(to.key, {'unread'}, '', LISTED_WHEN_COALESCED)) do
    local m = load(id)
    if still_deliverable(m, to) then listed[#listed + 1] = id .. record_of(m) end
  end
  return {call('ZCARD', folder_key('unread', to.key)), listed}
end

-- Returns {declaration, limit, {id .. record}, {body, or false if large}, summary if coalesced},
-- or nil if nothing in line may be delivered.
local function lease(to, limit, token, lease_end)
  local messages = deliverable_messages(to, to.coalesced and MOST_COALESCED or limit)
  if #messages == 0 then return nil end
  call('HSET', K.LEASES, to.key, token)
  call('ZADD', K.DUE .. to.host, lease_end, to.key)

  local records, bodies = {}, {}
  for index, m in ipairs(messages) do
    if index == 1 or to.coalesced then
      begin_attempt(m, to.host)
      records[index] = m.id .. save(m)
    else
      records[index] = m.id .. m.record
    end
    if not to.coalesced then
      bodies[index] = tonumber(m.size) <= LARGEST_INLINE_BODY and call('HGET', K.BODIES, m.id)
    end
  end
  return {to.json, limit, records, bodies, to.coalesced and summary_of(to) or false}
end
