-- Noticing messages that have waited longer than their recipient's alert_after.
--
-- K.WATCH holds, for each recipient, the first moment at which that could be true. For an empty
-- inbox that is alert_after from now, so the gate needs to know nothing of this.
--include state

local MOST_ALERTS_SKIPPED = 1000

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
  for priority, rank in pairs(RANK) do
    local limit = priority == 'high' and MOST_ALERTS_SKIPPED or 1
    take_first(call('ZRANGEBYLEX', unread, '(' .. rank, '(' .. rank .. 'g', 'LIMIT', 0, limit), 1)
  end
  return oldest
end

-- Returns when to look again. The oldest message stands for the whole episode, and the fact in
-- its history says that the episode has had its alert.
local function look_at(to)
  local patience = math.ceil(to.alert_after * 1000)
  local m = oldest_other_than_alerts(to)
  if m and m.at + patience > now then return m.at + patience end
  if m and not ('\30' .. m.history):find('\30stranded ') then
    note(m, 'stranded')
    save(m)
    report_trouble(m, 'stranded')
  end
  return now + patience
end

-- Returns how many recipients it looked at. Call it only once all deadlines are applied.
local function watch_for_stranded(limit)
  -- Saving a declaration takes it out of the set, since its alert_after may have changed.
  if call('ZCARD', K.WATCH) < call('HLEN', K.RECIPIENTS) then
    for _, key in ipairs(call('HKEYS', K.RECIPIENTS)) do call('ZADD', K.WATCH, 'NX', 0, key) end
  end
  local keys = call('ZRANGEBYSCORE', K.WATCH, '-inf', now, 'LIMIT', 0, limit)
  for _, key in ipairs(keys) do call('ZADD', K.WATCH, look_at(recipient(key)), key) end
  return #keys
end
