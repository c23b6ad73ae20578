-- Two indexes by which a search costs what it finds, whatever is stored. Both sort as text.
--include schedule

-- Its result says so; or it has none, and its DING ran out of attempts.
local function has_failed(m)
  if m.marks.result then return m.marks.result.status == 'failed' end
  return m.delivery == 'failed'
end

-- For a message that waits no longer. K.FAILED has those that do.
local function index_failure(m)
  if has_failed(m) then
    call('ZADD', K.FAILURES .. m.to, 0, m.id)
  elseif m.delivery == 'failed' then
    call('ZREM', K.FAILURES .. m.to, m.id)
  end
end

-- Its key and its member, which is the time in the form of an id, and then the id. So it sorts
-- among the ids of the messages that were stored at about that time.
local function appearance_of(m)
  return K.APPEARED .. m.to, id_at(appears_at(m) * 1000) .. m.id
end

local function index_appearance(m)
  local key, member = appearance_of(m)
  call('ZADD', key, 0, member)
end
