#!lua flags=allow-oom
-- What a person or an agent does to one message. Doing it again changes nothing.
--
-- ARGV: the action, the id, terms as JSON: owner (who knows only its own, once approved),
--       invocation (which must be the one that took it), lease and lease_in_words for 'extend'.
-- Returns {'done' or why not, record, the body for 'read' and 'review'}, or {'unknown_message'}.
--include agents/started
--include inbox/leases

local action, terms = ARGV[1], cjson.decode(ARGV[3])
local m = load(ARGV[2])
if not m or (terms.owner or m.to) ~= m.to then return {'unknown_message'} end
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

local function offer_again(fact)
  local was_taken = m.marks.taken
  if was_taken then end_lease(m) end
  if m.entry == '' then
    retry(m, to, fact)
  elseif was_taken or fact == 'released' then
    if m.attempts == 0 then m.delivery = 'queued' end
    note(m, fact)
    save(m)
  end
  hurry(to, m)
end

function actions.retry()
  if m.state ~= 'unread' then return 'wrong_state' end
  offer_again('retried')
end

local function is_anothers() return terms.invocation and terms.invocation ~= m.marks.taker end

function actions.extend()
  if m.state ~= 'unread' then return 'wrong_state' end
  if not m.marks.taken then return 'not_taken' end
  if is_anothers() then return 'lease_lost' end
  start_lease(m, terms.lease)
  if last_fact(m) == 'extended' then m.history = m.history:match('^(.*)\30') or '' end
  note(m, 'extended', terms.lease_in_words)
  save(m)
  signal(m.to) -- It may end sooner than it did.
end

function actions.release()
  local is_held = m.marks.taken or (not m.marks.released and is_in_started_turn(m, to))
  if m.state == 'unread' and not is_held then return end
  if m.state ~= 'unread' and m.state ~= 'read' then return 'wrong_state' end
  if is_anothers() then return 'lease_lost' end
  if m.state == 'read' and to.status == 'retired' then return 'recipient_retired' end
  if m.deadline and m.deadline <= now then return 'past_deadline' end
  m.marks.reminders, m.marks.ignored = nil, nil
  m.marks.released = to.transport and true -- A DING that is under way must not pass for the next.
  m.marks.releases = to.transport and (m.marks.releases or 0) + 1
  if m.state == 'unread' then return offer_again('released') end
  if m.deadline then call('ZADD', K.EXPIRY, m.deadline, m.id) end
  if is_mail(m.source) then call('HINCRBY', K.MAIL_UNREAD .. m.to, m.source, 1) end
  m.marks.taker, m.marks.no_wake, m.marks.stranded, m.marks.waited = nil, nil, nil, nil
  m.marks.waiting_since, m.delivery, m.attempts = now, 'queued', 0
  make_unread(m, 'released')
  if m.supersede ~= '' then supersede(m, m.at) end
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

local refusal = terms.owner and m.marks.withheld and 'withheld' or actions[action]()
local gives_body = not refusal and (action == 'read' or action == 'review')
return {refusal or 'done', record_of(m), gives_body and body_of(m)}
