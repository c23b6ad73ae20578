-- Where in the folders a message lies, and which messages lie after a cursor.
--include folders
--include message

local OWN_FOLDER = {scheduled = true, held = true, unread = true, read = true, archived = true}

local function folder_of(state) return OWN_FOLDER[state] and state or 'gone' end

local function place_of(m)
  local member = m.state == 'unread' and CODE[m.priority] .. m.id or m.id
  return folder_key(folder_of(m.state), m.to), member
end

-- Up to `limit` ids from the folders that come after `cursor` ('' is the start).
local function ids_in(to, folders, cursor, limit, newest_first)
  local ids = {}
  for _, folder in ipairs(folders) do
    local key = folder_key(folder, to)
    for _, rank in ipairs(folder == 'unread' and {'0', '1', '2'} or {''}) do
      local members
      if newest_first then
        local start = '(' .. rank .. (cursor == '' and 'g' or cursor)
        members = call('ZREVRANGEBYLEX', key, start, '[' .. rank .. '0', 'LIMIT', 0, limit)
      else
        local start = '(' .. rank .. (cursor == '' and '0' or cursor)
        members = call('ZRANGEBYLEX', key, start, '(' .. rank .. 'g', 'LIMIT', 0, limit)
      end
      for _, member in ipairs(members) do ids[#ids + 1] = member:sub(#rank + 1) end
    end
  end
  spend(#ids)
  table.sort(ids, newest_first and function(a, b) return a > b end or nil)
  for index = #ids, limit + 1, -1 do ids[index] = nil end
  return ids
end
