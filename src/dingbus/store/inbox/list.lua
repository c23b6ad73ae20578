#!lua flags=allow-oom
-- One page of each of some recipients' messages, for as many recipients as the budget allows.
--
-- ARGV: the query as JSON; then for each recipient its name, its cursor, and with event_id the ids
--       to choose from, as one string.
-- The query: folders, limit, and optionally source, group, failed, event_id, newest_first,
--       deliverable (leave out, and close, what the recipient no longer accepts), guarded, and, for
--       oldest first, window: two ranges of positions, (stored_after, stored_by, appeared_after,
--       appeared_by).
-- Returns for each false if it is unknown, else {cursor, {records}, {their positions}}. A page can
-- be short or empty; the cursor is '' only at the end. If `guarded`, the error of a broken inbox
-- takes the place of its page.
--
-- A message's position is its id. In a window, one that was scheduled has that of its appearance.
--include from_source
--include guard
--include state

local query, wanted = cjson.decode(ARGV[1]), {}
for _, folder in ipairs(query.folders) do wanted[folder] = true end

local window, newest_first, limit = query.window, query.newest_first == true, math.min(query.limit, K.PAGE)
local stride = (query.source or query.group or query.failed) and K.PAGE or limit

local function event_id_of(m) return m.content:match('^' .. ('[^\31]*\31'):rep(9) .. '([^\31]*)') end
local function later_of(one, other) return one > other and one or other end

local function members(key, cursor)
  local found = newest_first
    and call('ZREVRANGEBYLEX', key, cursor == '' and '+' or '(' .. cursor, '-', 'LIMIT', 0, stride)
    or call('ZRANGEBYLEX', key, '(' .. cursor, '+', 'LIMIT', 0, stride)
  spend(#found)
  return found
end

local function merged(one, other)
  if #other == 0 then return one end
  local seen = {}
  for _, position in ipairs(one) do seen[position] = true end
  for _, position in ipairs(other) do one[#one + 1] = not seen[position] and position or nil end
  table.sort(one, newest_first and function(a, b) return a > b end or nil)
  return {unpack(one, 1, math.min(#one, stride))}
end

local function up_to(last, positions)
  while #positions > 0 and positions[#positions] > last do positions[#positions] = nil end
  return positions
end

-- From the shortest index that the query allows. The rest of the query is a filter.
local function ids_after(to, cursor, given)
  if query.event_id then
    local ids = {}
    for id in given:gmatch(K.ID_PATTERN) do ids[#ids + 1] = #ids < stride and id > cursor and id or nil end
    return ids
  end
  if query.failed then
    local is_only_unread = wanted.unread and #query.folders == 1
    local ended = is_only_unread and {} or members(K.FAILURES .. to.key, cursor)
    return merged(members(K.FAILED .. to.key, cursor), ended)
  end
  local in_folders = 0
  for _, folder in ipairs(query.folders) do
    in_folders = in_folders + call('ZCARD', folder_key(folder, to.key))
  end
  if in_folders == 0 then return {} end
  if query.source and rough_count_from(to.key, query.source) < in_folders then
    return ids_from(to.key, query.source, cursor:sub(1, K.ID_LENGTH), stride, newest_first)
  end
  return ids_in(to.key, query.folders, cursor, stride, newest_first)
end

local function positions_after(to, cursor, given)
  if not window then return ids_after(to, cursor, given) end
  return merged(
    up_to(window[2], ids_after(to, later_of(cursor, window[1]), given)),
    up_to(window[4], members(K.APPEARED .. to.key, later_of(cursor, window[3]))))
end

local function is_wanted(m, position, to)
  return wanted[folder_of(m.state)]
    and (not query.source or m.source == query.source)
    and (not query.event_id or event_id_of(m) == query.event_id)
    and (not query.group or options_of(m).group == query.group)
    and (not query.failed or has_failed(m))
    and not (window and position == m.id and appears_at(m) and call('ZSCORE', appearance_of(m)))
    and (not query.deliverable or still_deliverable(m, to))
end

local function page_of(to, cursor, given)
  local positions, records, places = positions_after(to, cursor, given), {}, {}
  for _, position in ipairs(positions) do
    local m = load(position:sub(-K.ID_LENGTH))
    if m and is_wanted(m, position, to) then
      records[#records + 1], places[#places + 1] = record_of(m), position
    end
    if #records == limit or not has_budget() then return {position, records, places} end
  end
  return {#positions == stride and positions[stride] or '', records, places}
end

-- Nothing while its messages are appearing.
local function answer(key, cursor, given)
  local to = recipient(key)
  if to and let_appear(key) then return nil end
  return to and page_of(to, cursor, given)
end

local pages = {}
for index = 2, #ARGV, 3 do
  local key, page = ARGV[index], nil
  if query.guarded then
    page = select(2, guarded(key, answer, unpack(ARGV, index, index + 2)))
  else
    page = answer(unpack(ARGV, index, index + 2))
  end
  if page == nil then break end
  pages[#pages + 1] = page
  if not has_budget() then break end
end
return pages
