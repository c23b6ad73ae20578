-- Choosing the waiting messages that one turn of an agent gets, high priority first.
--include state

local TAKEN_MILLIS = 600000
local NOTICES_PAGE, MOST_EXAMINED, MOST_TOO_LONG = 200, 5000, 50

local function is_taken(m)
  return now - tonumber(call('HGET', K.TAKEN .. m.to, m.id) or 0) < TAKEN_MILLIS
end

local function take(m, invocation)
  call('HSET', K.TAKEN .. m.to, m.id, now)
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'admitted', invocation)
  save(m)
end

-- `turn`: invocation, started_at, limit, room, and length_of(message, room left).
local function take_notices(to, turn)
  local taken, room, too_long, examined, cursor = {}, turn.room, 0, 0, '-'
  while to.status == 'active' and examined < MOST_EXAMINED do
    local members = call(
      'ZRANGEBYLEX', folder_key('unread', to.key), cursor, '+', 'LIMIT', 0, NOTICES_PAGE)
    if #members == 0 then break end
    for _, member in ipairs(members) do
      local m = load(member:sub(2))
      if m.at <= turn.started_at and not is_taken(m) and still_deliverable(m, to) then
        local length = turn.length_of(m, room)
        -- The first is admitted whatever its length, or a long message would never come.
        if length <= room or #taken == 0 then
          take(m, turn.invocation)
          taken[#taken + 1], room = m, room - length
        else
          too_long = too_long + 1
        end
        if #taken == turn.limit or room < 0 or too_long == MOST_TOO_LONG then return taken end
      end
    end
    cursor, examined = '(' .. members[#members], examined + #members
  end
  return taken
end

-- Their ids as one string, and id .. record for each.
local function ids_and_records(messages)
  local ids, records = {}, {}
  for index, m in ipairs(messages) do ids[index], records[index] = m.id, m.id .. record_of(m) end
  return table.concat(ids, ' '), records
end

local function load_all(ids)
  local messages = {}
  for id in (ids or ''):gmatch('%x+') do messages[#messages + 1] = load(id) end
  return messages
end
