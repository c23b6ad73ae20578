-- Each change to the subscriptions makes a new version: microseconds on Redis's clock, forced
-- upwards. A subscription keeps the one that it made, and so does an event the one that it met.
--include base

local function current_version()
  local last = call('XREVRANGE', K.SUBSCRIPTION_CHANGES, '+', '-', 'COUNT', 1)[1]
  return last and tonumber(last[2][2]) or 0
end

local function next_version()
  local version = string.format('%d', math.max(current_version() + 1, now_micros))
  call('XADD', K.SUBSCRIPTION_CHANGES, 'MAXLEN', 1, '*', 'version', version)
  return version
end

local function end_subscriptions(ids)
  local has_changed = false
  for _, id in ipairs(ids) do
    local stored = call('HGET', K.SUBSCRIPTIONS, id)
    if stored then
      call('HDEL', K.SUBSCRIPTIONS, id)
      call('SREM', K.SUBSCRIPTIONS_OF .. cjson.decode(stored).recipient:lower(), id)
      has_changed = true
    end
  end
  if has_changed then next_version() end
end
