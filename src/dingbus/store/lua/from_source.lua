-- Reading the index by source, and taking a message out of it.
--include by_source

local function id_of(entry) return string.format('%013x', tonumber(entry:match('^%d+'))) end

local function unindex_by_source(m)
  local stream, packed = stream_of(m.to, m.source), ''
  if call('XDEL', stream, entry_of(m.id)) == 0 then
    packed = packed_ids(m.to, m.source):gsub(K.ID_PATTERN, {[m.id] = ''})
  elseif call('XLEN', stream) > 0 then
    return
  end
  if packed ~= '' then return call('HSET', K.SOURCES_OF .. m.to, m.source, packed) end
  call('DEL', stream)
  call('HDEL', K.SOURCES_OF .. m.to, m.source)
end

-- Up to `limit` ids after `cursor`, as `ids_in` gives them for a folder.
local function ids_from(to, source, cursor, limit, newest_first)
  local ids = {}
  for id in packed_ids(to, source):gmatch(K.ID_PATTERN) do
    local is_ahead = cursor == '' or (id ~= cursor and (id < cursor) == newest_first)
    if is_ahead then table.insert(ids, newest_first and 1 or #ids + 1, id) end
  end
  if #ids > 0 then return {unpack(ids, 1, math.min(#ids, limit))} end

  local start = cursor ~= '' and '(' .. entry_of(cursor)
  ids = newest_first and call('XREVRANGE', stream_of(to, source), start or '+', '-', 'COUNT', limit)
    or call('XRANGE', stream_of(to, source), start or '-', '+', 'COUNT', limit)
  for index, entry in ipairs(ids) do ids[index] = id_of(entry[1]) end
  spend(#ids)
  return ids
end
