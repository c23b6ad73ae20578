-- Choosing the waiting messages that one turn of an agent gets, high priority first.
--include state

local TAKEN_MILLIS = 600000
local MOST_EXAMINED, MOST_TOO_LONG = 5000, 50

local function take(m, invocation)
  call('HSET', K.TAKEN .. m.to, m.id, now)
  m.marks.taken = true
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'admitted', invocation)
  save(m)
end

-- One page of the unread ids that no turn has taken, and the cursor after it, or nil at the end.
local function free_ids(to, cursor, started_at)
  local unread, free = folder_key('unread', to.key), {}
  local ids = call('ZRANGEBYLEX', unread, cursor, '+', 'LIMIT', 0, K.PAGE)
  if #ids == 0 then return nil end
  cursor = '(' .. ids[#ids]
  for index, member in ipairs(ids) do ids[index] = member:sub(2) end
  for index, taken_at in ipairs(call('HMGET', K.TAKEN .. to.key, unpack(ids))) do
    local is_taken = taken_at and is_recent(tonumber(taken_at), TAKEN_MILLIS)
    if not is_taken and not is_recent(time_in(ids[index]), now - started_at) then
      free[#free + 1] = ids[index]
    end
  end
  spend(#ids / 4)
  return free, cursor
end

-- `turn`: invocation, started_at, limit, room, and length_of(message, room left). It takes the
-- lengths off turn.room. Returns the messages, and whether it stopped for lack of budget.
local function take_notices(to, turn)
  local taken, too_long, cursor, ids = {}, 0, '-', nil
  for _ = 1, to.status == 'active' and MOST_EXAMINED / K.PAGE or 0 do
    ids, cursor = free_ids(to, cursor, turn.started_at)
    if not ids then break end
    for _, id in ipairs(ids) do
      if not has_budget() then return taken, true end
      local m = load(id)
      if not is_recent(waiting_since(m), now - turn.started_at) and still_deliverable(m, to) then
        local length = turn.length_of(m, turn.room)
        -- The first is admitted whatever its length, or a long message would never come.
        if length <= turn.room or (#taken == 0 and not turn.has_some) then
          take(m, turn.invocation)
          taken[#taken + 1], turn.room = m, turn.room - length
        else
          too_long = too_long + 1
        end
        if #taken == turn.limit or turn.room < 0 or too_long == MOST_TOO_LONG then return taken end
      end
    end
  end
  return taken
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
