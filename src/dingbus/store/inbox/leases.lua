-- A taker's lease on an unread message. K.TAKEN holds when it began and, unless it is the usual
-- one, how long it is. The marks say that there has been one, and to which invocation of `next`.
--include state

-- The milliseconds that are left of what K.TAKEN holds, or nil.
local function lease_left(held)
  if not held then return nil end
  local at, span = held:match('^(%d+) ?(%d*)$')
  at, span = tonumber(at), tonumber(span) or K.LEASE_MILLIS
  return is_recent(at, span) and at + span - now or nil
end

local function start_lease(m, span)
  m.marks.taken, m.marks.lease = true, span ~= K.LEASE_MILLIS and span or nil
  call('HSET', K.TAKEN .. m.to, m.id, m.marks.lease and string.format('%d %d', now, span) or now)
end

local function end_lease(m)
  group_order.leave(m)
  call('HDEL', K.TAKEN .. m.to, m.id)
  m.marks.taken, m.marks.taker, m.marks.lease = nil, nil, nil
  group_order.join(m)
  signal(m.to)
end
