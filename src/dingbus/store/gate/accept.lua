-- The gate's writes, for an envelope that has passed every check.
--include by_source
--include gate/new_ids
--include state
--include mail/limits

local BURST_OF_HELD_MILLIS = 600000

local has_written = false

-- Write a message that is new to this store, and enter it in the indexes. Import does this too.
-- The record comes last, so that an index which fails leaves no half of a message to be found.
local function file_message(m, body)
  index_by_source(m.to, m.source, {m.id})
  local folder, member = place_of(m)
  call('ZADD', folder, 0, member)
  local is_attached = #body <= K.ATTACHED_BODY_BYTES
  if not is_attached then call('HSET', K.BODIES, m.id, body) end
  call('HSET', K.CONTENTS, m.id, is_attached and '+' .. m.content .. body or m.content)
  save(m)
  if m.thread ~= '' then call('ZADD', K.THREAD .. m.thread, 0, m.id) end
  if not is_waiting(m) then return end
  if m.state == 'scheduled' then add_to_schedule(m) end
  if m.state == 'unread' then group_order.join(m) end
  if m.deadline then call('ZADD', K.EXPIRY, m.deadline, m.id) end
  if is_mail(m.source) then call('HINCRBY', K.MAIL_UNREAD .. m.to, m.source, 1) end
end

-- Whoever has decided on all that was held is asked again at once.
local function ask_for_approval(m, to)
  if to.has_asked then return end
  to.has_asked = true
  local is_alone = call('EXISTS', folder_key('held', to.key)) == 0
  if begins_burst('held', to.key, BURST_OF_HELD_MILLIS) or is_alone then owe_alert('held', m) end
end

local function link_to_replayed(m, id)
  note(m, 'replay-of', id)
  local replayed = look_up(id)
  if not replayed then return end
  replayed.marks.copied = true
  note(replayed, 'replayed-as', m.id)
  save(replayed)
end

-- A copy is no new word of its sender's, so the limits on mail neither stop it nor count it.
local function is_new_mail(e) return is_mail(e.source) and not (e.options.forward_of or e.options.replay_of) end

-- When the envelope's message is to appear. A delay counts from when it was handed in.
local function start_of(e)
  local born = math.min(e.options.born or now, now)
  return math.max(born + (e.options.delay or 0), e.options.at or 0)
end

-- Returns the new message's id and lag, or nil if Redis is full.
local function accept(e)
  local to, options, id = e.to, e.options, new_id()
  local lag = lag_of_last_id()
  -- Redis refuses only a script's first write for lack of memory, so this is all or nothing.
  local failure = not has_written and keep_last_id().err
  if failure and failure:find('OOM') then return nil end
  has_written = true

  local born = math.min(options.born or now, now)
  local start = start_of(e)
  local deadline = options.expires_at or options.expires and start + options.expires
  local kept = {appears_at = start > now and start or nil, group = options.group}
  if options.original then kept.original = options.original end
  local m = {
    id = id, to = to.key, at = now, state = 'unread', delivery = 'queued', attempts = 0,
    entry = '', marks = {}, history = '', deadline = deadline, priority = e.priority,
    source = e.source, supersede = e.supersede, thread = options.thread or '',
    content = lag .. '\31' .. to.name .. '\31' .. (options.thread or '') .. '\31'
      .. (deadline or '') .. '\31' .. (next(kept) and cjson.encode(kept) or '') .. '\31' .. e.content,
  }
  if kept.appears_at then
    m.state = 'scheduled'
    note(m, 'scheduled')
  end
  if e.was_held or (to.inbound == 'ask' and not is_alert(e.source)) then
    m.state, m.marks.withheld = 'held', true
    note(m, 'held')
    ask_for_approval(m, to)
  end
  if options.forward_of then note(m, 'inherited', options.forward_of) end
  if options.replay_of then link_to_replayed(m, options.replay_of) end
  if options.no_wake then
    m.marks.no_wake = true
    note(m, 'no-wake')
  elseif m.state == 'unread' then
    enqueue(m)
  end
  file_message(m, e.body)
  call('SET', e.key, id .. e.stamp .. lag, 'NX')

  if is_new_mail(e) then count_mail(e, id) end
  if to.waiting and m.state ~= 'scheduled' then to.waiting = to.waiting + 1 end
  if m.supersede ~= '' then
    supersede(m, born)
    to.waiting = nil
  end
  if m.entry ~= '' then mark_due(to) end
  signal_inbox(m.to)
  return id, lag
end
