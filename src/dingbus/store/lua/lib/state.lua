-- Changes of state, with all the bookkeeping that follows from them.
--include message
--include folders
--include line

-- Alerts are worded in Python. The cause is kept here, in the same write as the change itself,
-- until its alert is stored.
local function report_trouble(m, cause)
  if not is_alert(m.source) then
    call('HSET', K.TROUBLES, cause .. ':' .. m.id .. ':' .. now, m.id .. record_of(m))
  end
end

local function supersede_field(m) return m.source .. '\31' .. m.supersede end

local function stop_waiting(m)
  leave_line(m)
  if m.deadline then call('ZREM', K.EXPIRY, m.id) end
  if m.delivery == 'failed' then call('ZREM', K.FAILED .. m.to, m.id) end
  if m.history:find('admitted ', 1, true) then call('HDEL', K.TAKEN .. m.to, m.id) end
  if m.supersede ~= '' then
    local holder = call('HGET', K.SUPERSEDE .. m.to, supersede_field(m))
    if holder and holder:sub(1, #m.id) == m.id then
      call('HDEL', K.SUPERSEDE .. m.to, supersede_field(m))
    end
  end
  if is_mail(m.source) and call('HINCRBY', K.MAIL_UNREAD .. m.to, m.source, -1) <= 0 then
    call('HDEL', K.MAIL_UNREAD .. m.to, m.source)
  end
end

-- `fact` is what the history calls the change, where that is not the state's own name.
local function move(m, state, detail, fact)
  if is_waiting(m) and state ~= 'unread' then stop_waiting(m) end
  call('ZREM', place_of(m))
  m.state = state
  local folder, member = place_of(m)
  call('ZADD', folder, 0, member)
  note(m, fact or state, detail)
  save(m)
end

local function make_unavailable(m, reason)
  move(m, 'unavailable', reason)
  report_trouble(m, 'unavailable')
end

-- Every script loads through here, so nothing acts on a message whose time has passed.
local function load(id, record)
  record = record or call('HGET', K.MESSAGES, id)
  if not record then return nil end
  local m = parse(id, record)
  if m.deadline and m.deadline <= now and is_waiting(m) then
    move(m, 'expired')
    if is_mail(m.source) then report_trouble(m, 'expired') end
  end
  return m
end

-- Returns how many deadlines it dealt with.
local function expire_due(limit)
  local ids = call('ZRANGEBYSCORE', K.EXPIRY, '-inf', now, 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    load(id)
    call('ZREM', K.EXPIRY, id)
  end
  return #ids
end

-- Whether an unread message may be handed to its recipient now.
local function still_deliverable(m, to)
  if m.state ~= 'unread' then return false end
  if allows(to, m.source) then return true end
  make_unavailable(m, to.name .. ' no longer accepts its source')
  return false
end
