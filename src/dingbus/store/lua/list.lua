#!lua flags=allow-oom
-- One page of a recipient's messages.
--
-- ARGV: recipient, query as JSON: folders, cursor, limit, and optionally source, newest_first,
--       deliverable (leave out, and close, what the recipient no longer accepts).
-- Returns false for an unknown recipient, else {cursor, {id .. record}}. A page can be short
-- or empty; the cursor is '' only at the end.
--include state

local to, query = recipient(ARGV[1]), cjson.decode(ARGV[2])
if not to then return false end

local wanted, in_folders = {}, 0
for _, folder in ipairs(query.folders) do
  wanted[folder] = true
  in_folders = in_folders + call('ZCARD', folder_key(folder, to.key))
end

local function ids_from_source(key)
  local start = query.cursor ~= '' and '(' .. entry_of(query.cursor)
  local ids = query.newest_first
    and call('XREVRANGE', key, start or '+', '-', 'COUNT', query.limit)
    or call('XRANGE', key, start or '-', '+', 'COUNT', query.limit)
  for index, entry in ipairs(ids) do ids[index] = id_of(entry[1]) end
  return ids
end

-- Walk whichever index is shorter, and filter by the other.
local by_source = query.source and K.FROM_SOURCE .. to.key .. ':' .. query.source
local ids = by_source and call('XLEN', by_source) < in_folders and ids_from_source(by_source)
  or ids_in(to.key, query.folders, query.cursor, query.limit, query.newest_first)

local page = {}
for _, id in ipairs(ids) do
  local m = load(id)
  if wanted[folder_of(m.state)] and (query.source or m.source) == m.source
    and (not query.deliverable or still_deliverable(m, to)) then
    page[#page + 1] = id .. record_of(m)
  end
end
return {#ids == query.limit and ids[#ids] or '', page}
