-- The gate's writes, for an envelope that has passed every check.
--include state
--include mail

local last_number

-- Microseconds on Redis's clock, forced upwards: unique on the bus, and in order of arrival.
local function new_id()
  last_number = last_number or tonumber(call('GET', K.LAST_ID) or 0)
  last_number = math.max(last_number + 1, now_micros)
  return string.format('%013x', last_number), string.format('%d', last_number)
end

local function keep_last_id()
  if last_number then redis.pcall('SET', K.LAST_ID, string.format('%d', last_number)) end
end

local function index_by_source(m, number)
  local key = K.FROM_SOURCE .. m.to .. ':' .. m.source
  if not call('XADD', key, 'NOMKSTREAM', number, '', '') then
    call('XADD', key, number, '', '')
    call('SADD', K.SOURCES_SEEN .. m.to, m.source)
  end
end

-- Write a message that is new to this store, and enter it in the indexes. Import does this too.
local function file_message(m, number)
  save(m)
  local folder, member = place_of(m)
  call('ZADD', folder, 0, member)
  index_by_source(m, number)
  if m.thread ~= '' then call('ZADD', K.THREAD .. m.thread, 0, m.id) end
  if not is_waiting(m) then return end
  if m.deadline then call('ZADD', K.EXPIRY, m.deadline, m.id) end
  if is_mail(m.source) then call('HINCRBY', K.MAIL_UNREAD .. m.to, m.source, 1) end
end

-- Of two waiting messages with one key, the one that was handed in later stays.
local function supersede(m, born)
  local key, field = K.SUPERSEDE .. m.to, supersede_field(m)
  local holder = call('HGET', key, field)
  local rival = holder and load(holder:sub(1, #m.id))
  if rival and is_waiting(rival) then
    if tonumber(holder:sub(#m.id + 1)) > born then return move(m, 'superseded', rival.id) end
    -- What may yet be declined must not displace what was approved.
    if m.state == 'unread' or rival.state == 'held' then move(rival, 'superseded', m.id) end
  end
  call('HSET', key, field, m.id .. born)
end

-- Returns the new message's id and lag, or nil if Redis is full.
local function admit(e)
  local to, options = e.to, e.options
  local id, number = new_id()
  -- Redis refuses only a script's first write for lack of memory, so this is all or nothing.
  local written = redis.pcall('HSET', K.BODIES, id, e.body)
  if type(written) == 'table' then
    if written.err:find('OOM') then return nil end
    error(written)
  end

  local lag = math.floor(last_number / 1000) - now
  if lag == 0 then lag = '' end
  local born = math.min(options.born or now, now)
  local deadline = options.expires and born + options.expires
  local m = {
    id = id, to = to.key, at = now, state = 'unread', delivery = 'queued', attempts = 0,
    entry = '', history = '', deadline = deadline, priority = e.priority, source = e.source,
    supersede = e.supersede, thread = options.thread or '',
    fixed = lag .. '\31' .. to.name .. '\31' .. (options.thread or '') .. '\31'
      .. (deadline or '') .. '\31' .. e.content,
  }
  if e.was_held or (to.inbound == 'ask' and not is_alert(e.source)) then
    m.state = 'held'
    note(m, 'held')
  end
  if options.forward_of then note(m, 'inherited', options.forward_of) end
  if options.no_wake then
    note(m, 'no-wake')
  elseif m.state == 'unread' then
    join_line(m)
  end
  file_message(m, number)
  if is_mail(e.source) and not options.forward_of then count_mail(e, id) end

  call('SET', e.key, id .. e.stamp .. lag, 'NX')

  if to.waiting then to.waiting = to.waiting + 1 end
  if m.supersede ~= '' then
    supersede(m, born)
    to.waiting = nil
  end
  if m.entry ~= '' then mark_due(to) end
  return id, lag
end
