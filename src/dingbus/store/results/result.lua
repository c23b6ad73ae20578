-- A message's result. `marks.result` holds its status ('done' or 'failed'), its time and, unless
-- it is empty, the size of its body, which is in K.RESULTS. If the body is that of a reply
-- which was held, `held_as` is the reply's id.
--include state
--export give_result

local OPEN_TO_A_RESULT = {scheduled = true, unread = true, read = true, archived = true}

-- Gives it a result, archives it and saves it. Returns false, and does nothing, if it has one
-- already, or is held or gone.
local function give_result(m, status, body, held_as)
  if m.marks.result or not OPEN_TO_A_RESULT[m.state] then return false end
  m.marks.result = {status = status, at = now, held_as = held_as}
  if body and body ~= '' then
    spend(#body / 1024)
    call('HSET', K.RESULTS, m.id, body)
    m.marks.result.size = #body
  end
  if m.state == 'archived' then save(m) else move(m, 'archived') end
  signal(m.id)
  signal_a_result()
  index_failure(m)
  return true
end
