-- Format 1 had no marks: the rules read a message's history. Its stores and its exports get
-- their marks from there.
--include message

local function marks_from_history(m)
  local seen = {}
  for what in ('\30' .. m.history):gmatch('\30(%l[%l-]+) ') do seen[what] = (seen[what] or 0) + 1 end
  if not next(seen) then return seen end
  -- Trimming may have cut "approved" out of a long history, but only a DING makes one that long.
  local is_approved = seen.held and (seen.approved or m.delivery ~= 'queued'
    or seen.retried or seen.error or m.state == 'unread' or m.state == 'read' or m.state == 'archived')
  return {
    withheld = seen.held and not is_approved or nil,
    approved = is_approved and true or nil,
    no_wake = seen['no-wake'] and not seen.retried or nil,
    taken = seen.admitted and m.state == 'unread' or nil,
    ignored = seen.ignored and true,
    stranded = seen.stranded and true,
    reminders = seen.reminded,
  }
end
