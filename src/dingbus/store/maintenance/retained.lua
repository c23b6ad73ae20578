-- What a recipient with `retain` keeps.
--   K.RETAINED   its messages that wait no longer, each with a time at or before its last change.
--                `move` adds them. Those from before it had `retain` are found by walking its folders.
--   K.RETAINED_UP_TO   how far that walk has come
--   K.RETAINING  the recipients, by when to look next
--include places
--export ENDED_FOLDERS, is_index_whole, retention_of, first_deletion_at

local ENDED_FOLDERS = {'read', 'archived', 'gone'}

local function retention_of(to) return math.ceil(to.retain * 1000) end

local function is_index_whole(to)
  local missing = -call('ZCARD', K.RETAINED .. to.key)
  for _, folder in ipairs(ENDED_FOLDERS) do missing = missing + call('ZCARD', folder_key(folder, to.key)) end
  return missing <= 0
end

-- No message is to be deleted before this.
local function first_deletion_at(to)
  local first = tonumber(call('ZRANGE', K.RETAINED .. to.key, 0, 0, 'WITHSCORES')[2] or now)
  local unwalked = not is_index_whole(to)
    and ids_in(to.key, ENDED_FOLDERS, call('HGET', K.RETAINED_UP_TO, to.key) or '', 1)[1]
  return math.min(first, unwalked and time_in(unwalked) or now, now) + retention_of(to)
end
