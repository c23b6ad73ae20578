-- The index of a recipient's messages by their source, in pages: ids written one after the other,
-- oldest first. K.SOURCES_OF holds each source's open page, and K.FROM_SOURCE those that were full.
-- A sorted set with equal scores keeps them in the order of their first ids.
--include base

local IDS_IN_A_PAGE = 32

local function pages_of(to, source) return K.FROM_SOURCE .. to .. ':' .. source end
local function open_page(to, source) return call('HGET', K.SOURCES_OF .. to, source) or '' end

local function index_by_source(to, source, ids)
  local all, size = open_page(to, source) .. table.concat(ids), IDS_IN_A_PAGE * K.ID_LENGTH
  for last = size, #all, size do call('ZADD', pages_of(to, source), '0', all:sub(last - size + 1, last)) end
  call('HSET', K.SOURCES_OF .. to, source, all:sub(#all - #all % size + 1))
end
