-- Noticing messages that have waited longer than their recipient's alert_after.
--
-- K.WATCH holds, for each recipient, the first moment at which that could be true. For an empty
-- inbox that is alert_after from now, so the gate needs to know nothing of this.
--include state
--include delivery/rulings

local MOST_ALERTS_SKIPPED = 500
local FRESH_RULING_MILLIS = 1000

local function patience_of(to) return math.ceil(to.alert_after * 1000) end

-- Alerts are all of high priority, so only that rank can begin with some.
local function oldest_other_than_alerts(to)
  local unread, oldest = folder_key('unread', to.key), nil
  local function take_first(members, prefix_length)
    for _, member in ipairs(members) do
      local m = load(member:sub(prefix_length + 1))
      if is_waiting(m) and not is_alert(m.source) then
        if not oldest or m.id < oldest.id then oldest = m end
        return
      end
    end
  end
  take_first(call('ZRANGE', folder_key('held', to.key), 0, 0), 0)
  for rank, limit in pairs({[CODE.high] = MOST_ALERTS_SKIPPED, [CODE.normal] = 1, [CODE.low] = 1}) do
    take_first(call('ZRANGEBYLEX', unread, '(' .. rank, '(' .. rank .. 'g', 'LIMIT', 0, limit), 1)
  end
  return oldest
end

-- With no worker or hook to ask the wake policy, nobody has noted how long it made `m` wait.
local function lacks_ruling(m, to)
  return m.entry ~= '' and has_policy(to) and to.transport and to.status == 'active'
    and unruled_since(to) < now and not is_recent(wake_state(to).ruled_at or 0, FRESH_RULING_MILLIS)
end

-- Returns when to look again, and any question that the wake policy must answer first.
-- The oldest message stands for the whole episode, and its mark says
-- that the episode has had its alert. Call it only once all deadlines are applied.
local function look_for_stranded(to)
  local m = oldest_other_than_alerts(to)
  if m and waiting_since(m) > now then -- It was stored before the clock was set back.
    m.marks.waiting_since, m.marks.waited = now, nil
    save(m)
  end
  local stranded_at = m and age_counts_from(m) + patience_of(to)
  if m and stranded_at > now then return stranded_at end
  if m and lacks_ruling(m, to) then return now + FRESH_RULING_MILLIS, question_about(to) end
  if m and not m.marks.stranded then
    m.marks.stranded = true
    note(m, 'stranded')
    save(m)
    owe_alert('stranded', m)
  end
  return now + patience_of(to)
end
