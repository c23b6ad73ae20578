-- A recipient's queue of messages that await a DING.
--include delivery/policy_state

-- A policy is asked again at least this often, so a later time shows that the clock was set back.
local LONGEST_POSTPONEMENT_MILLIS = 60000

-- Whether its DINGs go by the wake policy's rulings. For the others the rule is so simple that
-- `mark_due` applies it, which spares each DING a round trip.
local function needs_ruling(to)
  return has_policy(to) or (to.coalesced and (to.codex or to.tmux or starts_agent(to)))
end

-- A lane is a group. A message without one is alone in its own, unless they share a conversation.
local function lane_of(m, to)
  local group = options_of(m).group
  return group and '=' .. group or starts_agent(to) and '-' or m.id
end

local function is_in_lane_lease(m, to)
  return m.entry ~= '' and m.delivery == 'attempted'
    and tonumber(call('ZSCORE', K.LEASED .. to.key, lane_of(m, to)) or 0) > now
end

local function forget_lanes(key) call('UNLINK', K.LANES .. key, K.SORTED .. key, K.READY .. key, K.BACKING_OFF .. key) end

-- End a back-off now, unless a DING is under way: that of the lane of `m`, or without it, of all.
local function hurry(to, m)
  local is_empty = call('XLEN', K.QUEUE .. to.key) == 0
  if is_empty or not m then
    forget_lanes(to.key)
  elseif has_lanes(to) then
    call('ZADD', K.BACKING_OFF .. to.key, 'XX', 0, lane_of(m, to))
  end
  if not takes_dings(to) then return end
  if call('HEXISTS', K.LEASES, to.key) == 0 then call('ZREM', K.DUE .. to.host, to.key) end
  if has_policy(to) then call('ZREM', K.POSTPONED .. to.host, to.key) end
  to.marked = nil
  if not is_empty then mark_due(to) end
end

local function start_of_queue(to) return call('XRANGE', K.QUEUE .. to.key, '-', '+', 'COUNT', 1)[1] end
local function end_of_queue(to) return call('XREVRANGE', K.QUEUE .. to.key, '+', '-', 'COUNT', 1)[1] end
local function time_of(entry) return tonumber(entry[1]:match('^%d+')) end

local function enqueue(m)
  note_arrival(m, recipient(m.to))
  m.entry = call('XADD', K.QUEUE .. m.to, '*', 'id', m.id)
end

-- Acknowledge before deleting, or the entry would come back empty.
local function drop_entries(to_key, entries)
  if #entries == 0 then return end
  call('XACK', K.QUEUE .. to_key, K.GROUP, unpack(entries))
  call('XDEL', K.QUEUE .. to_key, unpack(entries))
end

local function dequeue(m)
  if m.entry == '' then return end
  drop_entries(m.to, {m.entry})
  forget_entry(m)
  -- Any back-off was this message's, and must not hold up the next.
  if m.attempts > 0 then hurry(recipient(m.to), m) end
end
