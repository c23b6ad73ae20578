-- How far a message has come, and keeping that when an expected one is deleted.
--include message

local STAGE = K.STAGES

local function stage_of(m)
  if m.marks.result then return STAGE[m.marks.result.status] end
  if m.state == 'read' or m.state == 'archived' then return STAGE.read end
  if m.delivery == 'delivered' or m.marks.taken then return STAGE.woken end
  return m.delivery == 'failed' and STAGE.undelivered or STAGE.stored
end

-- An id runs ahead of the clock only after that was set back.
local function stored_at(m) return time_in(m.id) <= now and time_in(m.id) or m.at end

-- A replay's copy is its original's work done again, and says nothing of the days since.
local function counts_at(m)
  local original = options_of(m).original
  return math.min(stored_at(m), original and time_in(original) or math.huge)
end

local function remember_if_expected(m)
  local pair = m.to .. ':' .. m.source
  if call('EXISTS', K.EXPECTED .. pair) == 0 then return end
  local newest = tonumber(call('HGET', K.EXPECTED_GONE .. pair, stage_of(m)) or 0)
  if counts_at(m) > newest or newest > now then
    call('HSET', K.EXPECTED_GONE .. pair, stage_of(m), counts_at(m))
  end
end
