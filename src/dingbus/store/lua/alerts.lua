-- Alerts are worded in Python (maintenance/alerts.py). The cause is kept here, in the same write
-- as the change itself, until its alert is stored.
--include message
--include recipient

local BURST_OF_LOSSES_MILLIS = 60000

local function owe_alert(kind, m)
  call('HSET', K.PENDING_ALERTS, kind .. ':' .. m.id .. ':' .. now, record_of(m))
end

-- The supervisor hears of the first of a kind. A sender hears of each mail of its own.
local function report_setback(kind, m, is_first)
  if is_first then
    owe_alert(kind, m)
  elseif is_mail(m.source) then
    owe_alert('mail-' .. kind, m)
  end
end

-- Whether `span` has passed since the last burst of this kind began.
local function begins_burst(kind, to_key, span)
  local key = K.BURST .. kind .. ':' .. to_key
  if is_recent(tonumber(call('GET', key) or 0), span) then return false end
  call('SET', key, now, 'PX', span)
  return true
end

local function report_loss(kind, m)
  if is_alert(m.source) then return end
  report_setback(kind, m, begins_burst(kind, m.to, BURST_OF_LOSSES_MILLIS))
end
