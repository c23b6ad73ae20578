-- Reading the index by source, and taking a message out of it.
--include by_source
--export ids_from, rough_count_from, unindex_by_source

local function page_before(pages, bound) return call('ZREVRANGEBYLEX', pages, '(' .. bound, '-', 'LIMIT', '0', '1')[1] end
local function page_after(pages, bound) return call('ZRANGEBYLEX', pages, '(' .. bound, '+', 'LIMIT', '0', '1')[1] end
local function page_holding(pages, id) return page_before(pages, id .. 'g') end
local function without(page, id) return (page:gsub(K.ID_PATTERN, {[id] = ''})) end

local function rough_count_from(to, source) return IDS_IN_A_PAGE * call('ZCARD', pages_of(to, source)) end

local function unindex_by_source(m)
  local pages, open = pages_of(m.to, m.source), open_page(m.to, m.source)
  if open ~= '' and open:sub(1, K.ID_LENGTH) <= m.id then
    open = without(open, m.id)
    call('HSET', K.SOURCES_OF .. m.to, m.source, open)
  else
    local page = page_holding(pages, m.id) or ''
    call('ZREM', pages, page)
    page = without(page, m.id)
    if page ~= '' then return call('ZADD', pages, '0', page) end
  end
  if open == '' and call('EXISTS', pages) == 0 then call('HDEL', K.SOURCES_OF .. m.to, m.source) end
end

-- Up to `limit` ids after `cursor`, as `ids_in` gives them for a folder.
local function ids_from(to, source, cursor, limit, newest_first)
  local pages, ids = pages_of(to, source), {}
  local function take(page)
    for count = 1, #page, K.ID_LENGTH do
      local start = newest_first and #page - count - K.ID_LENGTH + 2 or count
      local id = page:sub(start, start + K.ID_LENGTH - 1)
      local is_ahead = cursor == '' or (id ~= cursor and (id < cursor) == newest_first)
      if is_ahead and #ids < limit then ids[#ids + 1] = id end
    end
  end

  local page
  if newest_first then
    take(open_page(to, source))
    page = page_before(pages, cursor == '' and 'g' or cursor)
  else
    page = cursor ~= '' and page_holding(pages, cursor) or page_after(pages, cursor)
  end
  while page and #ids < limit do
    take(page)
    page = (newest_first and page_before or page_after)(pages, page)
  end
  if not newest_first then take(open_page(to, source)) end
  spend(#ids)
  return ids
end
