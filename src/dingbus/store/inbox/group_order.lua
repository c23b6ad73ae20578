-- The order in which `next` hands out a group's unread messages. K.GROUP_ORDER sorts them by group
-- and by when they appeared. All but the first of each group are also in K.BEHIND, under the names
-- that they have in the unread folder. One that `next` has taken leads its group until it is given
-- back, even if an earlier one joins.
--include schedule

local group_order = {}

function group_order.place(m)
  -- The search spares most messages the decoding of their options.
  local group = m.content:find('"group":', 1, true) and options_of(m).group
  if not group then return nil end
  local start = m.marks.leads and 0 or appears_at(m) or time_in(m.id)
  return group .. '\31' .. string.format('%015d', start) .. m.id .. CODE[m.priority], group
end

-- The first two of a group, as the unread folder names them.
function group_order.front(to, group)
  local first = call('ZRANGEBYLEX', K.GROUP_ORDER .. to, '[' .. group .. '\31', '(' .. group .. '\32', 'LIMIT', 0, 2)
  for index, place in ipairs(first) do first[index] = place:sub(-1) .. place:sub(-1 - K.ID_LENGTH, -2) end
  return unpack(first)
end

function group_order.join(m)
  local place, group = group_order.place(m)
  if not place then return end
  call('ZADD', K.GROUP_ORDER .. m.to, 0, place)
  local own, first, second = CODE[m.priority] .. m.id, group_order.front(m.to, group)
  if second then call('ZADD', K.BEHIND .. m.to, 0, first == own and second or own) end
end

function group_order.leave(m)
  local place, group = group_order.place(m)
  if not place then return end
  m.marks.leads = nil
  call('ZREM', K.GROUP_ORDER .. m.to, place)
  if call('ZREM', K.BEHIND .. m.to, CODE[m.priority] .. m.id) == 1 then return end
  local first = group_order.front(m.to, group)
  if first then call('ZREM', K.BEHIND .. m.to, first) end
end
