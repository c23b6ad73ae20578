#!lua flags=allow-oom
-- One step of emptying a retired recipient's inbox. Without a successor, its waiting messages
-- become unavailable here; with one, the caller forwards them.
--
-- ARGV: recipient, then the id and the reason for each message that its successor refused.
-- Returns 'empty', 'closing' (come again) or {records of the oldest, to forward}.
--include guard
--include state

local function orphan(m, to)
  move(m, 'unavailable', to.name .. ' retired without a successor')
  -- The supervisor hears of the retirement once; each sender hears of its own mail.
  -- Unread alerts count too, or a supervisor would take them along without a word.
  call('HSETNX', K.PENDING_ALERTS, 'retired:' .. to.key .. ':' .. to.retired_at, record_of(m))
  report_setback('unavailable', m, false)
end

local function step()
  local to = recipient(ARGV[1])
  local is_retired = to and to.status == 'retired'
  for index = 2, is_retired and #ARGV or 0, 2 do
    local m = load(ARGV[index])
    if m and is_waiting(m) then make_unavailable(m, ARGV[index + 1]) end
  end

  local ids, to_forward = is_retired and ids_in(to.key, {'scheduled', 'held', 'unread'}, '', K.PAGE) or {}, {}
  if #ids == 0 then
    call('SREM', K.RETIRING, ARGV[1])
    return 'empty'
  end
  for _, id in ipairs(ids) do
    if not has_budget() then break end
    local m = load(id)
    if is_waiting(m) and to.successor then
      to_forward[#to_forward + 1] = record_of(m)
    elseif is_waiting(m) then
      orphan(m, to)
    end
  end
  return #to_forward > 0 and to_forward or 'closing'
end

local is_done, outcome = guarded(ARGV[1], step)
return is_done and outcome or 'empty'
