-- The index of a recipient's messages by their source. K.SOURCES_OF holds each source's ids as one
-- string. A source with many gets a stream instead, and an empty string: a stream costs a few
-- bytes for each id, but over 4 kB to begin with.
--include base
--include ids

local MOST_PACKED = 64

-- A message id is a number in hexadecimal, so it can also be a stream's entry id.
local function entry_of(id) return string.format('%d-0', number_in(id)) end

local function stream_of(to, source) return K.FROM_SOURCE .. to .. ':' .. source end
local function packed_ids(to, source) return call('HGET', K.SOURCES_OF .. to, source) or '' end

local function index_by_source(to, source, ids)
  local stream = stream_of(to, source)
  if not call('XADD', stream, 'NOMKSTREAM', entry_of(ids[1]), '', '') then
    local packed = packed_ids(to, source) .. ids[1]
    if #packed / K.ID_LENGTH + #ids - 1 <= MOST_PACKED then
      return call('HSET', K.SOURCES_OF .. to, source, packed .. table.concat(ids, '', 2))
    end
    for id in packed:gmatch(K.ID_PATTERN) do call('XADD', stream, entry_of(id), '', '') end
    call('HSET', K.SOURCES_OF .. to, source, '')
  end
  for index = 2, #ids do redis.call('XADD', stream, entry_of(ids[index]), '', '') end
end
