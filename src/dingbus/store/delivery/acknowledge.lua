-- Recording how a lease's DINGs ended, and giving the lease back.
--include delivery/head
--include delivery/watermark
--include results/result
--export acknowledge, give_up, record_outcome

-- The message stays unread, and the queue goes on without it.
local function give_up(m, to)
  dequeue(m)
  m.delivery = 'failed'
  note(m, 'failed')
  call('ZADD', K.FAILED .. m.to, 0, m.id)
  count('failed', 1)
  signal(m.id)
  report_setback('failed', m, begins_alarm(to, m))
end

-- Only a lease's first DING is marked when it is taken. The rest are marked here, once they
-- are known to have started.
local function each_started(to, report, ids, first_place, action)
  for index, m in ipairs(look_up_all(ids)) do
    if m then
      if first_place + index > report.marked then begin_attempt(m, to.host) end
      action(m)
    end
  end
end

local function record_delivered(to, report)
  local entries, states = {}, {}
  each_started(to, report, report.delivered, 0, function(m)
    if m.entry ~= '' then entries[#entries + 1] = m.entry end
    -- An agent's hook may have seen this DING, and said so, already.
    if m.entry ~= '' or m.delivery ~= 'delivered' then note(m, 'delivered') end
    forget_entry(m)
    if m.marks.released then -- Since this DING began, so it is owed another.
      m.delivery, report.releases = 'queued', math.max(report.releases or 0, m.marks.releases or 0)
      return requeue(m, to)
    end
    m.delivery = 'delivered'
    if (to.auto_archive or report.is_turn) and give_result(m, 'done', report.outputs[m.id]) then return end
    states[#states + 1] = m.id
    states[#states + 1] = state_of(m)
  end)
  if #states > 0 then call('HSET', K.STATES, unpack(states)) end
  drop_entries(to.key, entries)
  if report.watermark then call('HSET', K.WATERMARKS, to.key, report.watermark) end
end

-- "Not now" is no attempt, and a long wait is one fact for as long as its reason is the same.
local function defer(m, reason)
  m.attempts = math.max(m.attempts - 1, 0)
  if m.attempts == 0 and m.delivery == 'attempted' then m.delivery = 'queued' end
  if last_fact(m) == 'attempted' then m.history = m.history:match('^(.*)\30') or '' end
  local what, _, detail = last_fact(m)
  if what ~= 'deferred' or detail ~= reason then note(m, 'deferred', reason) end
end

-- Returns whether a message is still in the queue, and so must wait before it is tried again.
local function record_undelivered(to, report)
  if report.deferred then note_deferral(to) else note_failure(to, report.reason, now + report.wait) end
  local must_wait = false
  each_started(to, report, report.undelivered, #report.delivered, function(m)
    if report.deferred then
      defer(m, report.reason)
    else
      note(m, 'error', report.reason)
      local is_last = report.is_final or m.attempts >= to.max_attempts
      if m.state == 'unread' and is_last then give_up(m, to) end
      -- Each message may be superseded before its own attempts run out.
      if to.episode.failures >= to.max_attempts then raise_alarm(to, m) end
    end
    must_wait = must_wait or m.entry ~= ''
    save(m)
  end)
  return must_wait
end

-- A handler that gives its message back again and again is failing, whatever it says.
local function back_off_after_release(to, report)
  if not report.releases or report.releases < 2 or report.releases > to.max_attempts then return false end
  report.wait = math.min(K.FIRST_BACK_OFF_MILLIS * 2 ^ (report.releases - 2), K.LONGEST_BACK_OFF_MILLIS)
  note_failure(to, 'its message was given back again', now + report.wait)
  return true
end

-- Returns whether there is to be a back-off.
local function record_outcome(to, report)
  record_delivered(to, report)
  if #report.delivered > 0 then note_success(to) end
  return report.undelivered and record_undelivered(to, report) or back_off_after_release(to, report)
end

local function acknowledge(to, report)
  local must_wait = record_outcome(to, report) and not has_lanes(to)
  -- agents/wake.lua counts an agent's, since an earlier DING may have done for this one.
  if #report.delivered > 0 and not (to.codex or to.tmux) then count_wake(to, report.token) end
  give_back(to, must_wait and now + report.wait or now)
end
