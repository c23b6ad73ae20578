-- Keeping an error with the recipient whose work met it.
--include base
--export RETRY_MILLIS, text_of, guarded

-- Its work is tried again sooner than the fault is forgotten, so the fault shows while it lasts.
local RETRY_MILLIS, SHOWN_MILLIS = 5000, 15000
local EVERYBODYS_ERRORS = {'OOM', 'NOPERM', 'ACL failure', 'The user executing'}

local function text_of(raised) return type(raised) == 'table' and raised.err or tostring(raised) end

-- Returns true and what `work` returns, or false and the error.
local function guarded(key, work, ...)
  local is_done, result = pcall(work, ...)
  if is_done then return true, result end
  local cause = text_of(result)
  for _, words in ipairs(EVERYBODYS_ERRORS) do
    if cause:find(words, 1, true) then error(result, 0) end
  end
  -- A server that takes no writes fails again here, for everybody.
  if not call('SET', K.FAULT .. key, cause, 'PX', SHOWN_MILLIS, 'GET') then
    call('HSET', K.PENDING_ALERTS, 'broken:' .. key .. ':' .. math.floor(now / 86400000), '')
  end
  return false, cause
end
