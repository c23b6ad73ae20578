#!lua flags=allow-oom
-- One step of emptying a retired recipient's inbox. Without a successor, its waiting messages
-- become unavailable here; with one, the caller forwards them.
--
-- ARGV: recipient, how many at most.
-- Returns how many it closed, or -1 when nothing is left to do.
--include state

local to = recipient(ARGV[1])
local ids = to and to.status == 'retired'
  and ids_in(to.key, {'held', 'unread'}, '', tonumber(ARGV[2])) or {}
if #ids == 0 then
  call('SREM', K.RETIRING, ARGV[1])
  return -1
end
if to.successor then return 0 end

local closed = 0
for _, id in ipairs(ids) do
  local m = load(id)
  if is_waiting(m) then
    move(m, 'unavailable', to.name .. ' retired without a successor')
    closed = closed + 1
    -- The supervisor hears of the retirement once; each sender hears of its own mail.
    -- Unread alerts count too, or a supervisor would take them along without a word.
    call('HSETNX', K.TROUBLES, 'retired:' .. to.key .. ':' .. to.retired_at, id .. record_of(m))
    if is_mail(m.source) then report_trouble(m, 'orphaned') end
  end
end
return closed
