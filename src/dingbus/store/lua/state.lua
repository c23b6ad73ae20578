-- Changes of state, with all the bookkeeping that follows from them.
--include delivery/failing
--include finding
--include inbox/group_order
--include places
--include queue
--include schedule
--include signals
--include supersede

local function stop_waiting(m)
  dequeue(m)
  if m.deadline then call('ZREM', K.EXPIRY, m.id) end
  if m.delivery == 'failed' then
    call('ZREM', K.FAILED .. m.to, m.id)
    index_failure(m)
  end
  if m.marks.taken then call('HDEL', K.TAKEN .. m.to, m.id) end
  m.marks.taken, m.marks.lease, m.marks.released = nil, nil, nil
  if is_mail(m.source) and call('HINCRBY', K.MAIL_UNREAD .. m.to, m.source, -1) <= 0 then
    call('HDEL', K.MAIL_UNREAD .. m.to, m.source)
  end
end

-- `fact` is what the history calls the change, where that is not the state's own name.
local function move(m, state, detail, fact)
  local keeps_key = m.state == 'scheduled' and state == 'unread'
  if is_waiting(m) and m.supersede ~= '' and not keeps_key then drop_key(m) end
  if m.state == 'unread' then group_order.leave(m) end
  if state ~= 'read' then m.marks.taker = nil end -- Its taker may still give back a read one.
  if is_waiting(m) and not WAITING[state] then stop_waiting(m) end
  if m.state == 'scheduled' then remove_from_schedule(m) end
  if state == 'scheduled' then add_to_schedule(m) end
  if not (is_waiting(m) and WAITING[state]) and (recipient(m.to) or {}).retain then
    if WAITING[state] then call('ZREM', K.RETAINED .. m.to, m.id) else call('ZADD', K.RETAINED .. m.to, now, m.id) end
  end
  call('ZREM', place_of(m))
  m.state = state
  local folder, member = place_of(m)
  call('ZADD', folder, 0, member)
  if state == 'unread' then group_order.join(m) end
  note(m, fact or state, detail)
  save(m)
  if not is_anybody_waiting() then return end
  signal(m.id)
  -- One that leaves makes way for the next of its group.
  if is_waiting(m) or options_of(m).group then signal_inbox(m.to) end
end

local function make_unavailable(m, reason)
  move(m, 'unavailable', reason)
  report_loss('unavailable', m)
end

local function apply_deadline(m)
  if m and is_past_deadline(m) then
    move(m, 'expired')
    if is_mail(m.source) then report_loss('expired', m) end
    local to = m.delivery == 'attempted' and m.attempts > 0 and recipient(m.to)
    if to and episode_of(to) and to.episode.reason then raise_alarm(to, m) end
  end
  return m
end

local function make_unread(m, fact)
  if not m.marks.no_wake then
    enqueue(m)
    mark_due(recipient(m.to))
  end
  move(m, 'unread', nil, fact)
end

-- Every script loads through here, so each sees a message as its times say that it is.
local function load(id)
  local m = apply_deadline(look_up(id))
  if m and m.state == 'scheduled' and appears_at(m) <= now then
    m.marks.waiting_since = appears_at(m)
    index_appearance(m)
    make_unread(m, 'appeared')
  end
  return m
end

-- A page of one recipient's scheduled messages whose time has come. Returns whether more have.
local function let_appear(key)
  if tonumber(call('ZSCORE', K.SCHEDULES, key) or now + 1) > now then return false end
  local more = each_due(K.SCHEDULE .. key, load)
  plan_schedule(key)
  return more
end

local function expire(id)
  call('ZREM', K.EXPIRY, id)
  load(id)
end

-- Of the waiting messages with one key, the one that was handed in last stays. What may yet be
-- declined displaces nothing that was approved.
local function supersede(m, born)
  for _, state in ipairs({'unread', 'held'}) do
    local id, rival_born = holder_of(m, state)
    local rival = id and load(id)
    if rival and is_waiting(rival) then
      if rival_born > born then return move(m, 'superseded', rival.id) end
      if m.state ~= 'held' or state == 'held' then move(rival, 'superseded', m.id) end
    end
  end
  hold_key(m, born)
end

-- Whether an unread message may be handed to its recipient now.
local function still_deliverable(m, to)
  if m.state ~= 'unread' then return false end
  if allows(to, m.source) then return true end
  make_unavailable(m, to.name .. ' no longer accepts its source')
  return false
end

-- Put an unread message at the end of the queue, with all its attempts.
local function requeue(m, to)
  m.attempts = 0
  enqueue(m)
  save(m)
  mark_due(to)
end

local function retry(m, to, fact)
  call('ZREM', K.FAILED .. m.to, m.id)
  m.delivery, m.marks.no_wake = 'queued', nil
  note(m, fact or 'retried')
  requeue(m, to)
end
