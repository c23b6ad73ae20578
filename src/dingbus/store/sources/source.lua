-- A declared source's state, and its place in its host's sorted set.
--
-- The state is a hash. Times are milliseconds on Redis's clock.
--   revision                counts the changes of its declaration
--   since                   no slot up to this time is owed
--   declared_at             the slots up to this time count as missed
--   last_slot, next_slot
--   begun, missed           the slot in hand, and how many missed slots its event stands for
--   asked                   when `source run` asked for a run that has not ended yet
--   last_success            the slot of its last run that exited 0
--   token, lease_until      who runs it now; doubted: the lease ran out once
--   step                    the holder's last write, so that it is not made twice
--   waiting                 why the holder cannot store its events yet
--   crashes, crashing_since, restart_at, parked, finished    of a long-running source
--include recipient

local LEASE_MILLIS = 5000
local HISTORY_LENGTH = 1000

local function source_named(name)
  local json = call('HGET', K.SOURCES, name)
  return json and cjson.decode(json), json
end

local function state_of(name)
  local flat, state = call('HGETALL', K.SOURCE_STATE .. name), {}
  for index = 1, #flat, 2 do state[flat[index]] = flat[index + 1] end
  return state
end

-- An empty value deletes its field.
local function set_state(name, fields)
  for field, value in pairs(fields) do
    if value == '' then
      call('HDEL', K.SOURCE_STATE .. name, field)
    else
      call('HSET', K.SOURCE_STATE .. name, field, value)
    end
  end
end

local function add_history(name, record)
  if record == '' then return end
  call('RPUSH', K.SOURCE_HISTORY .. name, record)
  call('LTRIM', K.SOURCE_HISTORY .. name, -HISTORY_LENGTH, -1)
end

local function agenda_of(source)
  return (source.follow and K.FOLLOWED or K.RECURRING) .. source.host
end

local function is_at_rest(source, state) return source.paused or state.parked or state.finished end

local function due_at(source, state)
  if state.token then return state.lease_until end
  if state.asked then return math.min(state.asked, now) end
  if is_at_rest(source, state) then return '+inf' end
  if source.follow then return math.max(state.restart_at or 0, now) end
  return state.begun and math.min(state.begun, now) or state.next_slot or now
end

local function place(source)
  call('ZADD', agenda_of(source), due_at(source, state_of(source.name)), source.name)
end

-- Its retired recipients, each followed by its successor or ''.
local function retired_recipients(source)
  local retired = {}
  for _, name in ipairs(source.to) do
    local to = recipient(name:lower())
    if to and to.status == 'retired' then
      retired[#retired + 1] = name
      retired[#retired + 1] = type(to.successor) == 'string' and to.successor or ''
    end
  end
  return retired
end

local function has_active_recipient(source)
  for _, name in ipairs(source.to) do
    local to = recipient(name:lower())
    if to and to.status == 'active' then return true end
  end
  return false
end
