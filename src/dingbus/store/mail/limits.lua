-- The limits that stop two agents from writing to each other for ever.
--include base

local BURST_MILLIS = 30000
local THREAD_PAUSE_MILLIS = 600000

local function pair_of(e) return e.to.key .. ':' .. e.source end

-- The same words for another time are a second reminder, and no repeat.
local function text_key(e)
  local when = e.options.at or e.options.delay or ''
  return K.MAIL_TEXT .. pair_of(e) .. ':' .. e.stamp:sub(1, K.DIGEST_BYTES) .. when
end

-- A key that has longer to live than it was given is from before the clock was set back.
local function is_running(key, span)
  local left = call('PTTL', key)
  return span > 0 and left > 0 and left <= span + 1000
end

-- The limit that this mail would break, and its value.
local function broken_mail_limit(e)
  local to = e.to
  if not to.max_mail_burst then return nil end
  if is_running(text_key(e), to.mail_repeat_gap * 1000) then
    return 'mail_repeated', tostring(to.mail_repeat_gap)
  end
  local recent = call('ZCOUNT', K.MAIL_RECENT .. pair_of(e), now - BURST_MILLIS, now)
  if recent >= to.max_mail_burst then return 'mail_rate', to.max_mail_burst end
  if tonumber(call('HGET', K.MAIL_UNREAD .. to.key, e.source) or 0) >= to.max_mail_unread then
    return 'mail_backlog', to.max_mail_unread
  end
  local run = e.options.thread and K.THREAD_RUN .. e.options.thread
  if run and tonumber(call('GET', run) or 0) >= to.max_thread_replies
    and is_running(run, THREAD_PAUSE_MILLIS) then
    return 'thread_too_long', to.max_thread_replies
  end
end

local function count_mail(e, id)
  local recent = K.MAIL_RECENT .. pair_of(e)
  call('ZREMRANGEBYSCORE', recent, '-inf', now - BURST_MILLIS)
  call('ZADD', recent, now, id)
  call('PEXPIRE', recent, BURST_MILLIS)
  local gap = math.ceil((e.to.mail_repeat_gap or 0) * 1000)
  if gap > 0 then call('SET', text_key(e), '', 'PX', gap) end
  if e.options.thread then
    call('INCR', K.THREAD_RUN .. e.options.thread)
    call('PEXPIRE', K.THREAD_RUN .. e.options.thread, THREAD_PAUSE_MILLIS)
  end
end
