#!lua flags=allow-oom
-- One page of a recipient's messages.
--
-- ARGV: recipient, query as JSON: folders, cursor, limit, and optionally source, newest_first,
--       deliverable (leave out, and close, what the recipient no longer accepts).
-- Returns false for an unknown recipient, else {cursor, {records}}. A page can be short
-- or empty; the cursor is '' only at the end. It returns 'again' while messages are appearing.
--include by_source
--include state

local to, query = recipient(ARGV[1]), cjson.decode(ARGV[2])
if not to then return false end
if let_appear(to.key) then return 'again' end

local wanted, in_folders, limit = {}, 0, math.min(query.limit, K.PAGE)
for _, folder in ipairs(query.folders) do
  wanted[folder] = true
  in_folders = in_folders + call('ZCARD', folder_key(folder, to.key))
end

-- Walk whichever index is shorter, and filter by the other.
local ids = query.source and call('XLEN', stream_of(to.key, query.source)) < in_folders
  and ids_from(to.key, query.source, query.cursor, limit, query.newest_first)
  or ids_in(to.key, query.folders, query.cursor, limit, query.newest_first)

local page = {}
for _, id in ipairs(ids) do
  local m = load(id)
  if m and wanted[folder_of(m.state)] and (query.source or m.source) == m.source
    and (not query.deliverable or still_deliverable(m, to)) then
    page[#page + 1] = record_of(m)
  end
  if not has_budget() then return {id, page} end
end
return {#ids == limit and ids[#ids] or '', page}
