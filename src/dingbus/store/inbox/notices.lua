-- Choosing the waiting messages that one turn of an agent gets, high priority first.
--include agents/started
--include inbox/leases
--export take, take_notices, ids_and_records, load_all

local MOST_EXAMINED, MOST_TOO_LONG = 5000, 50

-- `lease` is given by `next`, whose takers share the inbox. An agent's hooks serve one session.
local function take(m, invocation, lease)
  start_lease(m, lease)
  m.marks.taker = lease and invocation or nil
  local place = lease and group_order.place(m)
  if place then
    m.marks.leads = true
    call('ZREM', K.GROUP_ORDER .. m.to, place)
    call('ZADD', K.GROUP_ORDER .. m.to, 0, (group_order.place(m)))
  end
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'admitted', invocation)
  save(m)
end

-- The last of an unbroken run of messages that are behind others of their groups. Both sets are
-- in one order, so they agree for just as long as the run lasts, and halving finds its end.
local function end_of_run(to, member)
  local unread, behind = folder_key('unread', to.key), K.BEHIND .. to.key
  local low = call('ZRANK', behind, member)
  if not low then return member end
  local offset, high = call('ZRANK', unread, member) - low, call('ZCARD', behind) - 1
  while low < high do
    local middle = math.ceil((low + high) / 2)
    local there = call('ZRANGE', behind, middle, middle)[1]
    if call('ZRANK', unread, there) == middle + offset then low, member = middle, there else high = middle - 1 end
  end
  return member
end

-- The next page of unread messages that no turn has taken, or nil at the end. It moves turn.cursor.
local function free_page(to, turn)
  local members = call('ZRANGEBYLEX', folder_key('unread', to.key), turn.cursor, '+', 'LIMIT', 0, K.PAGE)
  if #members == 0 then return nil end
  local ids, free, last = {}, {}, members[#members]
  for index, member in ipairs(members) do ids[index] = member:sub(2) end
  local function is_late(id) return is_recent(time_in(id), now - turn.started_at) end
  for index, held in ipairs(call('HMGET', K.TAKEN .. to.key, unpack(ids))) do
    local left = lease_left(held)
    if left then
      turn.first_lease_end = math.min(turn.first_lease_end or left, left)
    elseif not (is_late(ids[index]) or (turn.passing_over and turn.passing_over[ids[index]])) then
      free[#free + 1] = members[index]
    end
  end
  spend(#ids / 4)
  turn.cursor = '(' .. (is_late(ids[#ids]) and last:sub(1, 1) .. 'g' or last)
  return free, last
end

-- `turn`: invocation, started_at, limit, room, length_of(message, room left), and for `next` lease
-- and cursor. It takes the lengths off turn.room. Returns the messages, and whether it stopped for
-- lack of budget, to go on at turn.cursor.
local function take_notices(to, turn)
  local taken, too_long = {}, 0
  if to.status ~= 'active' then return taken end
  turn.cursor = turn.cursor or '-'
  local behind = turn.lease and call('EXISTS', K.BEHIND .. to.key) == 1 and K.BEHIND .. to.key
  for _ = 1, MOST_EXAMINED / K.PAGE do
    local free, last = free_page(to, turn)
    if not free then return taken end
    for _, member in ipairs(free) do
      if not has_budget() then
        turn.cursor = '[' .. member
        return taken, #taken > 0 or too_long == 0
      end
      local m = not (behind and call('ZSCORE', behind, member)) and load(member:sub(2))
      if m and is_in_started_turn(m, to) then
        to.in_started_turns = (to.in_started_turns or 0) + 1
      elseif m and not is_recent(waiting_since(m), now - turn.started_at) and still_deliverable(m, to) then
        local length = turn.length_of(m, turn.room)
        -- The first is admitted whatever its length, or a long message would never come.
        if length <= turn.room or (#taken == 0 and not turn.has_some) then
          take(m, turn.invocation, turn.lease)
          taken[#taken + 1], turn.room = m, turn.room - length
        else
          too_long = too_long + 1
        end
        if #taken == turn.limit or turn.room < 0 or too_long == MOST_TOO_LONG then return taken end
      end
    end
    if behind and turn.cursor == '(' .. last then turn.cursor = '(' .. end_of_run(to, last) end
  end
  return taken, true
end

-- Their ids as one string, and the record of each.
local function ids_and_records(messages)
  local ids, records = {}, {}
  for index, m in ipairs(messages) do ids[index], records[index] = m.id, record_of(m) end
  return table.concat(ids, ' '), records
end

local function load_all(ids)
  local messages = {}
  for id in (ids or ''):gmatch('%x+') do messages[#messages + 1] = load(id) end
  return messages
end
