#!lua flags=allow-oom
-- What each host's sources need. The cost depends on the number of hosts, not of sources.
--
-- Returns the time, then for each host with sources: its name, when its first recurring source is
-- due, the second of its alarm (each false for none), and how many ticks wait in its queue.
--include sources/source

local function survey()
  local rows, placed = {}, 0
  for _, host in ipairs(call('SMEMBERS', K.SOURCE_HOSTS)) do
    local size = call('ZCARD', K.RECURRING .. host) + call('ZCARD', K.FOLLOWED .. host)
    if size > 0 then
      local queue = K.TICK_QUEUE_NAME .. host
      placed = placed + size
      rows[#rows + 1] = {
        host,
        call('ZRANGEBYSCORE', K.RECURRING .. host, '-inf', '(inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
          or false,
        call('ZSCORE', K.ALARMS, (queue:gsub('%.', '_'))),
        call('LLEN', 'rq:queue:' .. queue),
      }
    end
  end
  return rows, placed
end

local rows, placed = survey()
if placed ~= call('HLEN', K.SOURCES) then
  -- The sorted sets follow from declarations and states, so they can always be made again.
  for _, host in ipairs(call('SMEMBERS', K.SOURCE_HOSTS)) do
    call('DEL', K.RECURRING .. host, K.FOLLOWED .. host)
  end
  for _, json in ipairs(call('HVALS', K.SOURCES)) do
    local source = cjson.decode(json)
    call('SADD', K.SOURCE_HOSTS, source.host)
    place(source)
  end
  rows = survey()
end
return {now, rows}
