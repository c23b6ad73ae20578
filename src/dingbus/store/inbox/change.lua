#!lua flags=allow-oom
-- What a person or an agent does to one message. Doing it again changes nothing.
--
-- ARGV: the action, the id.
-- Returns {'done' | 'wrong_state' | 'withheld', record, the body for 'read' and 'review'},
-- or {'unknown_message'}.
--include state

local m = load(ARGV[2])
if not m then return {'unknown_message'} end
local to = recipient(m.to)

-- Each returns nothing when it is done, else why not.
local actions = {}

function actions.review() end

function actions.read()
  if m.marks.withheld then return 'withheld' end
  if m.state == 'unread' then move(m, 'read') end
end

function actions.archive()
  if m.state == 'held' then return 'wrong_state' end
  if is_waiting(m) or m.state == 'read' then move(m, 'archived') end
end

function actions.withdraw()
  if is_waiting(m) then return move(m, 'withdrawn') end
  if m.state ~= 'withdrawn' then return 'wrong_state' end
end

function actions.retry()
  if m.state ~= 'unread' then return 'wrong_state' end
  if m.entry == '' then retry(m, to) end
  hurry(to, m)
end

function actions.approve()
  if m.state ~= 'held' then return not m.marks.approved and 'wrong_state' or nil end
  local born = m.supersede ~= '' and (born_of(m) or m.at)
  m.marks.withheld, m.marks.approved = nil, true
  if (appears_at(m) or 0) > now then move(m, 'scheduled', nil, 'approved') else make_unread(m, 'approved') end
  if born then supersede(m, born) end
end

function actions.decline()
  if m.state == 'held' then return make_unavailable(m, to.name .. ' declined it') end
  if not (m.state == 'unavailable' and m.marks.withheld) then return 'wrong_state' end
end

local action = ARGV[1]
local refusal = actions[action]()
local gives_body = not refusal and (action == 'read' or action == 'review')
return {refusal or 'done', record_of(m), gives_body and body_of(m)}
