-- The head of a recipient's queue, and the lease on it.
--include first_score
--export drop_head, give_back, head_of_queue, reserve

local function read_queue(to, from, limit)
  local queue = K.QUEUE .. to.key
  local reply = redis.pcall('XREADGROUP', 'GROUP', K.GROUP, 'host', 'COUNT', limit, 'STREAMS', queue, from)
  if reply and reply.err then
    -- A queue that was deleted comes back without its group.
    if reply.err:find('NOGROUP') then call('XGROUP', 'CREATE', queue, K.GROUP, '0', 'MKSTREAM') end
    reply = call('XREADGROUP', 'GROUP', K.GROUP, 'host', 'COUNT', limit, 'STREAMS', queue, from)
  end
  -- On a RESP3 connection, fakeredis leaves out the list of streams.
  local stream = reply and (reply[1] == queue and reply or reply[1])
  return stream and stream[2] or {}
end

-- Pending entries first: they are older than any new one.
local function head_of_queue(to, limit)
  local entries = read_queue(to, '0', limit)
  if #entries == 0 then return read_queue(to, '>', limit) end
  if #entries < limit then
    for _, entry in ipairs(read_queue(to, '>', limit - #entries)) do entries[#entries + 1] = entry end
  end
  return entries
end

-- Trimming takes a tenth of the time of deleting each. It is safe up to an entry that was read,
-- once none before that is pending.
local function drop_head(to, entries)
  local queue, last = K.QUEUE .. to.key, entries[#entries]
  local were_read = call('XACK', queue, K.GROUP, unpack(entries)) == #entries
  local may_trim = were_read and #entries > 4 and #call('XPENDING', queue, K.GROUP, '-', last, '1') == 0
  if may_trim and call('XTRIM', queue, 'MINID', last) == #entries - 1 then entries = {last} end
  call('XDEL', queue, unpack(entries))
end

local function reserve(to, token, lease_end)
  call('HSET', K.LEASES, to.key, token)
  call('ZADD', K.DUE .. to.host, lease_end, to.key)
end

local function give_back(to, due_at)
  call('HDEL', K.LEASES, to.key)
  if call('XLEN', K.QUEUE .. to.key) == 0 then return call('ZREM', K.DUE .. to.host, to.key) end
  call('ZADD', K.DUE .. to.host, due_at, to.key)
end
