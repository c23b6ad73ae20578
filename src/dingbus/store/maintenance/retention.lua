#!lua flags=allow-oom
-- Delete a page of the messages that have been kept for as long as their recipient's `retain`.
--
-- Returns 1 if more are due.
--include guard
--include inbox/deletion
--include maintenance/retained

-- So that a steady stream is deleted in pages, and not one by one.
local SHORTEST_GAP_MILLIS = 250

local function changed_at(m)
  local _, at = last_fact(m)
  return math.max(at, m.marks.result and m.marks.result.at or 0)
end

-- What `next` remembers of an invocation goes with the last of its messages.
local function forget_invocations(m)
  for invocation in ('\30' .. m.history):gmatch('\30admitted %-?%d+ ([^\30]+)') do
    local key, ids = K.INVOCATION .. m.to .. ':' .. invocation, {}
    for id in (call('GET', key) or ''):gmatch(K.ID_PATTERN) do ids[#ids + 1] = id end
    spend(#ids / 4)
    while #ids > 0 and call('HEXISTS', K.STATES, ids[#ids]) == 0 do ids[#ids] = nil end
    if #ids == 0 then call('DEL', key) end
  end
end

-- The message itself decides. The index only says when to look at it.
local function delete_or_keep(to, id)
  local m = look_up(id)
  if not m or is_waiting(m) then return call('ZREM', K.RETAINED .. to.key, id) end
  local at = changed_at(m)
  if at + retention_of(to) > now then return call('ZADD', K.RETAINED .. to.key, at, id) end
  delete(m)
  forget_invocations(m)
end

local function walk_folders(to)
  local cursor = call('HGET', K.RETAINED_UP_TO, to.key) or ''
  local ids = ids_in(to.key, ENDED_FOLDERS, cursor, K.PAGE)
  for index, id in ipairs(ids) do
    if index > 1 and not has_budget() then break end
    delete_or_keep(to, id)
    cursor = id
  end
  call('HSET', K.RETAINED_UP_TO, to.key, #ids > 0 and cursor or '')
end

-- Returns when to look again, or nothing.
local function look(key)
  local to = recipient(key)
  if not (to and to.retain) then return nil end
  local due = call('ZRANGEBYSCORE', K.RETAINED .. key, '-inf', now - retention_of(to), 'LIMIT', 0, K.PAGE)
  for _, id in ipairs(due) do
    delete_or_keep(to, id)
    if not has_budget() then return now end
  end
  if not is_index_whole(to) then walk_folders(to) end
  if not is_index_whole(to) then return now end
  call('HDEL', K.RETAINED_UP_TO, key)
  local at = first_deletion_at(to)
  return at <= now and now or math.max(at, now + SHORTEST_GAP_MILLIS)
end

-- One that has more goes behind the others that are due.
local is_behind = false
local more = each_due(K.RETAINING, function(key)
  local is_done, at = guarded(key, look, key)
  if not is_done then at = now + RETRY_MILLIS end
  if at then call('ZADD', K.RETAINING, at, key) else call('ZREM', K.RETAINING, key) end
  is_behind = is_behind or at == now
end)
return (more or is_behind) and 1 or 0
