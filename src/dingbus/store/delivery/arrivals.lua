#!lua flags=no-writes
-- One page of the messages that a recipient has had since a time.
--
-- ARGV: recipient, cursor, the time. Returns {cursor, {records}}; the cursor is '' only at the end.
--include places
--include schedule

local ids = ids_in(ARGV[1], {'scheduled', 'unread', 'read', 'archived', 'gone'}, ARGV[2], K.PAGE)
local page = {}
for _, id in ipairs(ids) do
  local m = look_up(id)
  -- An old id proves nothing: its message may have been scheduled, or held for approval.
  local came_at = m and (appears_at(m) or m.at)
  if m and came_at <= now and (came_at >= tonumber(ARGV[3]) or m.marks.approved) then
    page[#page + 1] = record_of(m)
  end
  if not has_budget() then return {id, page} end
end
return {#ids == K.PAGE and ids[#ids] or '', page}
