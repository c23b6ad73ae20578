-- Leasing a due recipient together with the head of its queue.
--include delivery/acknowledge
--include delivery/head
--include delivery/rulings
--export begin_lease, lease, may_have_ding

-- A crash is not the handler's failure, but a message that keeps killing workers must end.
local CRASHES_FORGIVEN = 3
local CRASHED = 'its worker stopped in the middle of the DING'

-- The entries that are next for a DING each, or nil to be asked again.
local function next_entries(to, limit)
  if to.max_wakes then limit = 1 end
  if to.order == 'priority' then
    local entries = entries_by_priority(to, limit)
    -- What is left in the queue then is to be dropped.
    if not entries or #entries > 0 then return entries end
  end
  local entries = head_of_queue(to, limit)
  while to.last_free_entry and #entries > 1 and not is_up_to(entries[#entries][1], to.last_free_entry) do
    entries[#entries] = nil
  end
  return entries
end

-- If not, the entry leaves the queue.
local function may_have_ding(m, entry, to)
  if not (apply_deadline(m) and m.entry == entry and still_deliverable(m, to)) then
    drop_entries(to.key, {entry})
    return false
  end
  local cause = m.attempts >= to.max_attempts + CRASHES_FORGIVEN and CRASHED
    or (m.marks.releases or 0) > to.max_attempts and 'it was given back ' .. m.marks.releases .. ' times'
  if not cause then return true end
  m.marks.releases = nil
  note_failure(to, cause, now)
  note(m, 'error', cause)
  give_up(m, to)
  save(m)
  return false
end

-- Adds those of the entries' messages that may have a DING to `messages`.
local function add_deliverable(messages, to, entries)
  local ids = {}
  for index, entry in ipairs(entries) do ids[index] = entry[2] and entry[2][2] or '' end
  for index, m in ipairs(look_up_all(ids)) do
    if may_have_ding(m, entries[index][1], to) then messages[#messages + 1] = m end
  end
  return messages
end

local function first_unread(to)
  if to.order ~= 'priority' then return ids_in(to.key, {'unread'}, '', LISTED_WHEN_COALESCED) end
  local ids = call('ZRANGE', folder_key('unread', to.key), 0, LISTED_WHEN_COALESCED - 1)
  for index, member in ipairs(ids) do ids[index] = member:sub(2) end
  return ids
end

-- {unread count, {records of the first}, watermark or false}
local function summary_of(to, watermark)
  spend(6 * LISTED_WHEN_COALESCED) -- For the records of the reply.
  local listed = {}
  for _, id in ipairs(first_unread(to)) do
    local m = load(id)
    if still_deliverable(m, to) then listed[#listed + 1] = record_of(m) end
  end
  return {call('ZCARD', folder_key('unread', to.key)), listed, watermark or false}
end

-- Marks the attempt of the first DING, which may be for all the messages. Returns their records and
-- small bodies.
local function begin_lease(to, messages, is_one_ding, has_bodies)
  local records, bodies = {}, {}
  for index, m in ipairs(messages) do
    if index == 1 or is_one_ding then
      m.marks.released = nil
      begin_attempt(m, to.host)
      save(m)
    elseif m.marks.released or not has_budget() then -- The mark goes once it heads a lease.
      break
    end
    records[index] = record_of(m)
    if has_bodies then bodies[index] = small_body_of(m) end
  end
  return records, bodies
end

-- Returns {declaration, limit, {records}, {body, or false if large}, summary if coalesced},
-- or nil if nothing at the head of the queue may be delivered.
local function lease(to, limit, token, lease_end)
  local entries = to.coalesced and head_of_queue(to, LISTED_WHEN_COALESCED) or next_entries(to, limit) or {}
  local messages, watermark = add_deliverable({}, to, entries), nil
  if #messages == 0 then return nil end
  if to.coalesced and #entries == LISTED_WHEN_COALESCED then
    local last = call('XREVRANGE', K.QUEUE .. to.key, '+', '(' .. entries[#entries][1], 'COUNT', 1)
    watermark = last[1] and last[1][1]
    add_deliverable(messages, to, last)
  end
  reserve(to, token, lease_end)
  local records, bodies = begin_lease(to, messages, to.coalesced, not to.coalesced)
  return {to.json, limit, records, bodies, to.coalesced and summary_of(to, watermark) or false}
end
