#!lua flags=allow-oom
-- What a person or an agent does to one message. Doing it again changes nothing.
--
-- ARGV: the action, the id, and for 'abandon' the reason.
-- Returns {'done' | 'wrong_state' | 'withheld', id .. record, the body for 'read' and 'review'},
-- or {'unknown_message'}.
--include state

local m = load(ARGV[2])
if not m then return {'unknown_message'} end
local to = recipient(m.to)

-- Each returns nothing when it is done, else why not.
local actions = {}

function actions.review() end

function actions.read()
  if is_withheld(m) then return 'withheld' end
  if m.state == 'unread' then move(m, 'read') end
end

function actions.archive()
  if m.state == 'held' then return 'wrong_state' end
  if m.state == 'unread' or m.state == 'read' then move(m, 'archived') end
end

function actions.withdraw()
  if is_waiting(m) then return move(m, 'withdrawn') end
  if m.state ~= 'withdrawn' then return 'wrong_state' end
end

function actions.retry()
  if m.state ~= 'unread' then return 'wrong_state' end
  if m.entry == '' then
    call('ZREM', K.FAILED .. m.to, m.id)
    m.delivery, m.attempts = 'queued', 0
    join_line(m)
    note(m, 'retried')
    save(m)
  end
  hurry(to)
end

function actions.approve()
  if m.state ~= 'held' then
    return not m.history:find('\30approved ') and 'wrong_state' or nil
  end
  if not m.history:find('\30no%-wake ') then
    join_line(m)
    mark_due(to)
  end
  move(m, 'unread', nil, 'approved')
end

function actions.decline()
  if m.state == 'held' then return make_unavailable(m, to.name .. ' declined it') end
  if not (m.state == 'unavailable' and is_withheld(m)) then return 'wrong_state' end
end

-- A retired recipient's message that its successor refuses.
function actions.abandon()
  if is_waiting(m) and to.status == 'retired' then make_unavailable(m, ARGV[3]) end
end

local action = ARGV[1]
local refusal = actions[action]()
local gives_body = not refusal and (action == 'read' or action == 'review')
return {refusal or 'done', m.id .. record_of(m), gives_body and call('HGET', K.BODIES, m.id)}
