#!lua flags=no-writes
-- One page of all of a recipient's messages, by id. A message is in exactly one folder at any
-- moment, so paging by id across all of them meets it once, however it moves meanwhile.
--
-- ARGV: recipient, the id to start after ('' for none), the last id to include, how many at most.
-- Returns for each {id .. record, body or false if large, when it was handed in,
-- when a turn took it}; each time is false where there is none.
--include state

local FOLDERS = {'held', 'unread', 'read', 'archived', 'gone'}
local LARGEST_INLINE_BODY = 16384

local page = {}
for _, id in ipairs(ids_in(ARGV[1], FOLDERS, ARGV[2], tonumber(ARGV[4]))) do
  if id > ARGV[3] then break end
  local record = call('HGET', K.MESSAGES, id)
  local m = parse(id, record)
  local holder = m.supersede ~= '' and call('HGET', K.SUPERSEDE .. m.to, supersede_field(m))
  page[#page + 1] = {
    id .. record,
    tonumber(m.size) <= LARGEST_INLINE_BODY and call('HGET', K.BODIES, id),
    holder and holder:sub(1, #id) == id and tonumber(holder:sub(#id + 1)),
    m.state == 'unread' and tonumber(call('HGET', K.TAKEN .. m.to, id)) or false,
  }
end
return page
