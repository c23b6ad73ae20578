#!lua flags=no-writes
-- One page of all of a recipient's messages, by id. A message is in exactly one folder at any
-- moment, so paging by id across all of them meets it once, however it moves meanwhile.
--
-- ARGV: recipient, the id to start after ('' for none), the last id to include.
-- Returns for each {record, body or false if large, when it was handed in, when a turn took it};
-- each time is false where there is none.
--include places
--include supersede

local FOLDERS = {'scheduled', 'held', 'unread', 'read', 'archived', 'gone'}

local page = {}
for _, id in ipairs(ids_in(ARGV[1], FOLDERS, ARGV[2], K.PAGE)) do
  if id > ARGV[3] then break end
  local m = look_up(id)
  page[#page + 1] = {
    record_of(m),
    small_body_of(m),
    m.supersede ~= '' and is_waiting(m) and born_of(m),
    m.marks.taken and tonumber((call('HGET', K.TAKEN .. m.to, id) or ''):match('%d*')) or false,
  }
  if not has_budget() then break end
end
return page
