-- The index of a recipient's messages by their source. K.SOURCES_OF holds each source's ids as one
-- string. A source with many gets a stream instead, and an empty string: a stream costs a few
-- bytes for each id, but over 4 kB to begin with.
--include base
--include ids

local MOST_PACKED = 64
local ID = ('%x'):rep(K.ID_LENGTH)

-- A message id is a number in hexadecimal, so it can also be a stream's entry id.
local function entry_of(id) return string.format('%d-0', number_in(id)) end
local function id_of(entry) return string.format('%013x', tonumber(entry:match('^%d+'))) end

local function stream_of(to, source) return K.FROM_SOURCE .. to .. ':' .. source end
local function packed_ids(to, source) return call('HGET', K.SOURCES_OF .. to, source) or '' end

local function index_by_source(to, source, ids)
  local stream = stream_of(to, source)
  if not call('XADD', stream, 'NOMKSTREAM', entry_of(ids[1]), '', '') then
    local packed = packed_ids(to, source) .. ids[1]
    if #packed / K.ID_LENGTH + #ids - 1 <= MOST_PACKED then
      return call('HSET', K.SOURCES_OF .. to, source, packed .. table.concat(ids, '', 2))
    end
    for id in packed:gmatch(ID) do call('XADD', stream, entry_of(id), '', '') end
    call('HSET', K.SOURCES_OF .. to, source, '')
  end
  for index = 2, #ids do redis.call('XADD', stream, entry_of(ids[index]), '', '') end
end

local function unindex_by_source(m)
  local stream, packed = stream_of(m.to, m.source), ''
  if call('XDEL', stream, entry_of(m.id)) == 0 then
    packed = packed_ids(m.to, m.source):gsub(ID, {[m.id] = ''})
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
  for id in packed_ids(to, source):gmatch(ID) do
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
