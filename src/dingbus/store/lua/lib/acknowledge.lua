-- Recording how a lease's DINGs ended, and giving the lease back.
--include state

local function begin_attempt(m, host)
  m.attempts = m.attempts + 1
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'attempted', host)
end

-- The message stays unread, and the line goes on without it.
local function give_up(m)
  leave_line(m)
  m.delivery = 'failed'
  note(m, 'failed')
  call('ZADD', K.FAILED .. m.to, 0, m.id)
  count('failed', 1)
  report_trouble(m, 'failed')
end

-- Only a lease's first DING is marked when it is taken. The rest are marked here, once they
-- are known to have started.
local function each_started(to, report, ids, first_place, action)
  if #ids == 0 then return end
  for index, record in ipairs(call('HMGET', K.MESSAGES, unpack(ids))) do
    if record then
      local m = parse(ids[index], record)
      if first_place + index > report.marked then begin_attempt(m, to.host) end
      action(m)
    end
  end
end

local function record_delivered(to, report)
  local entries, records = {}, {}
  each_started(to, report, report.delivered, 0, function(m)
    if m.entry ~= '' then entries[#entries + 1] = m.entry end
    -- An agent's hook may have seen this DING, and said so, already.
    if m.entry ~= '' or m.delivery ~= 'delivered' then note(m, 'delivered') end
    m.entry, m.delivery = '', 'delivered'
    local archives = to.auto_archive and (m.state == 'unread' or m.state == 'read')
    if archives then return move(m, 'archived') end
    records[#records + 1] = m.id
    records[#records + 1] = record_of(m)
  end)
  if #records > 0 then call('HSET', K.MESSAGES, unpack(records)) end
  drop_entries(to.key, entries)
end

-- "Not now" is no attempt, and a long wait is one fact.
local function defer(m, reason)
  m.attempts = math.max(m.attempts - 1, 0)
  if m.attempts == 0 and m.delivery == 'attempted' then m.delivery = 'queued' end
  m.history = m.history:gsub('\30?%f[%w]A [^\30]*$', '')
  if not m.history:find('deferred [^\30]*$') then note(m, 'deferred', reason) end
end

-- Returns whether a message is still in line, and so must wait before it is tried again.
local function record_undelivered(to, report)
  local must_wait = false
  each_started(to, report, report.undelivered, #report.delivered, function(m)
    if report.deferred then
      defer(m, report.reason)
    else
      note(m, 'error', report.reason)
      local is_last = report.is_final or m.attempts >= to.max_attempts
      if m.state == 'unread' and is_last then give_up(m) end
    end
    must_wait = must_wait or m.entry ~= ''
    save(m)
  end)
  return must_wait
end

local function acknowledge(to, report)
  record_delivered(to, report)
  local must_wait = report.undelivered and record_undelivered(to, report)
  call('HDEL', K.LEASES, to.key)
  if call('XLEN', K.LINE .. to.key) == 0 then
    call('ZREM', K.DUE .. to.host, to.key)
  else
    call('ZADD', K.DUE .. to.host, must_wait and now + report.wait or now, to.key)
  end
end
