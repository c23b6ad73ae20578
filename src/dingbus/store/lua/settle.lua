#!lua flags=allow-oom
-- Apply the deadlines that have passed, notice stranded mail, and report the work that others
-- left unfinished. It writes nothing when there is nothing to do.
--
-- Returns {1 if more of either waits, {cause, id .. record, ...}, {retiring recipients}}.
--include stranded
--include reminders

local BATCH = 200
local HOURS_KEPT = 25

local more = expire_due(BATCH) == BATCH or watch_for_stranded(BATCH) == BATCH
remind_due()

if call('HLEN', K.COUNTS) > 8 * HOURS_KEPT then
  local counts, oldest = call('HGETALL', K.COUNTS), math.floor(now / 3600000) - HOURS_KEPT
  for index = 1, #counts, 2 do
    local what, hour = counts[index]:match('^(.*):(%d+)$')
    if hour ~= '0' and tonumber(hour) < oldest then
      call('HINCRBY', K.COUNTS, what .. ':0', counts[index + 1])
      call('HDEL', K.COUNTS, counts[index])
    end
  end
end

local troubles = {}
if call('EXISTS', K.TROUBLES) == 1 then
  troubles = call('HRANDFIELD', K.TROUBLES, BATCH, 'WITHVALUES')
end
return {more and 1 or 0, troubles, call('SMEMBERS', K.RETIRING)}
