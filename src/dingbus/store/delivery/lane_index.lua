-- The lanes of a recipient whose DINGs go side by side. The queue stays the truth: this is an index
-- of it, which workers extend as entries come, and which anybody may delete to have it made again.
--   K.LANES        a member for each entry: its lane, \31, its place, the id and the entry
--   K.READY        the lanes that could have a DING now, in the order in which they will
--   K.BACKING_OFF  those that wait to be tried again, by when
--   K.LEASED       those with a DING under way, by when the lease ends. It is no part of the index.
-- A lane with members is in one of the last three. A member may have left the queue since.
--include queue
--export first_in_lane, first_ready, first_unsorted, is_up_to, line_up, queued_in, sort_arrivals

local SORTED_AT_ONCE = 500
-- A place is the priority's rank, if that counts, and then a ticket. It has 13 digits.
local TICKETS = 1e12

local function is_up_to(entry, bound)
  if not bound then return false end
  local time, sequence = entry:match('(%d+)-(%d+)')
  local last_time, last_sequence = bound:match('(%d+)-(%d+)')
  if time ~= last_time then return tonumber(time) < tonumber(last_time) end
  return tonumber(sequence) <= tonumber(last_sequence)
end

local function members_of(to, lane, limit)
  local members = call('ZRANGEBYLEX', K.LANES .. to.key, '[' .. lane .. '\31', '(' .. lane .. '\32', 'LIMIT', 0, limit)
  for index, text in ipairs(members) do
    local place, id, entry = text:match('\31(' .. ('%d'):rep(13) .. ')(' .. ('%x'):rep(K.ID_LENGTH) .. ')(.*)')
    members[index] = {text = text, place = tonumber(place), id = id, entry = entry}
  end
  return members
end

local function first_in_lane(to, lane) return members_of(to, lane, 1)[1] end

local function first_ready(to) return call('ZRANGE', K.READY .. to.key, 0, 0)[1] end

local function unsorted(to, limit)
  local last = call('HGET', K.SORTED .. to.key, 'entry')
  return call('XRANGE', K.QUEUE .. to.key, last and '(' .. last or '-', '+', 'COUNT', limit)
end

local function first_unsorted(to) return unsorted(to, 1)[1] end

-- Returns the first of `count` new tickets.
local function draw_tickets(to, count) return call('HINCRBY', K.SORTED .. to.key, 'tickets', count) - count end

-- Lanes take turns, so that long ones do not keep every slot to themselves. A wake policy rules on
-- the first lane for all of them, so under one the oldest message leads.
local function line_up(to, lane)
  local first = first_in_lane(to, lane)
  if not first then return call('ZREM', K.READY .. to.key, lane) end
  local place = has_policy(to) and first.place or first.place - first.place % TICKETS + draw_tickets(to, 1)
  call('ZADD', K.READY .. to.key, place, lane)
end

-- The messages among a lane's first `limit` members, and whether there were others. Those go.
local function queued_in(to, lane, limit)
  local members, ids = members_of(to, lane, limit), {}
  for index, member in ipairs(members) do ids[index] = member.id end
  local queued, stale, entries = {}, {}, {}
  for index, m in ipairs(look_up_all(ids)) do
    local member = members[index]
    if m and m.entry == member.entry then
      queued[#queued + 1] = m
    else
      stale[#stale + 1], entries[#entries + 1] = member.text, member.entry
    end
  end
  if #stale > 0 then call('ZREM', K.LANES .. to.key, unpack(stale)) end
  drop_entries(to.key, entries)
  return queued, #stale > 0
end

-- `places` has the first place that each of `lanes` has just gained.
local function make_ready(to, lanes, places)
  local leased = call('ZMSCORE', K.LEASED .. to.key, unpack(lanes))
  local backing_off, ready = call('ZMSCORE', K.BACKING_OFF .. to.key, unpack(lanes)), {}
  for index, lane in ipairs(lanes) do
    if not (leased[index] or backing_off[index]) then
      ready[#ready + 1] = places[lane]
      ready[#ready + 1] = lane
    end
  end
  if #ready > 0 then call('ZADD', K.READY .. to.key, 'LT', unpack(ready)) end
end

-- A message of high priority frees all that came before it from the wake policy's waits.
local function release_up_to(to, entry)
  if is_up_to(entry, wake_state(to).released) then return end
  wake_state(to).released = entry
  save_wake_state(to)
end

-- Enters a page of the queue's new entries in their lanes. Returns whether that was all.
local function sort_arrivals(to)
  local entries, ids = unsorted(to, SORTED_AT_ONCE), {}
  if #entries == 0 then return true end
  for index, entry in ipairs(entries) do ids[index] = entry[2][2] end
  local ticket, members, lanes, places, urgent = draw_tickets(to, #entries), {}, {}, {}, nil
  for index, m in ipairs(look_up_all(ids)) do
    local entry = entries[index][1]
    local lane = m and lane_of(m, to) or ids[index]
    local place = (m and to.order == 'priority' and CODE[m.priority] * TICKETS or 0) + ticket + index
    members[2 * index - 1], members[2 * index] = 0, string.format('%s\31%013.0f%s%s', lane, place, ids[index], entry)
    if not places[lane] then lanes[#lanes + 1] = lane end
    places[lane] = math.min(places[lane] or place, place)
    if m and m.priority == 'high' then urgent = entry end
  end
  spend(#entries + #lanes)
  call('ZADD', K.LANES .. to.key, unpack(members))
  make_ready(to, lanes, places)
  if urgent and has_policy(to) then release_up_to(to, urgent) end
  call('HSET', K.SORTED .. to.key, 'entry', entries[#entries][1])
  return #entries < SORTED_AT_ONCE
end
