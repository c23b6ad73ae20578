#!lua flags=allow-oom
-- Ask for a signal at a topic's next change.
--
-- ARGV: the topic, for how many milliseconds, 1 if the caller also does the sweep's work.
-- Returns {the stream to read, its last entry, milliseconds until time alone changes something or
-- false, 1 if the topic is a live recipient with nothing unread}.
--include first_score
--include folders
--include recipient
--include signals

local SPARE_MILLIS, SHORTEST_SWEEP_GAP = 5000, 500
-- One poll follows another, and only asking anew is a write, with its fsync.
local MILLIS_FOR_LATER_POLLS = 300000

local topic, span, sweeps = ARGV[1], ARGV[2] + SPARE_MILLIS, ARGV[3] == '1'
local to = recipient(topic)

if tonumber(call('ZSCORE', K.WAITED_FOR, topic) or 0) < now + span then
  local lasting = to and not sweeps and span + MILLIS_FOR_LATER_POLLS or span
  each_due(K.WAITED_FOR, function(left) call('ZREM', K.WAITED_FOR, left) end)
  call('ZADD', K.WAITED_FOR, now + lasting, topic)
  if call('PTTL', K.WAITED_FOR) < lasting then call('PEXPIRE', K.WAITED_FOR, lasting) end
end

local appearance = topic == K.EVERY_INBOX and first_score(K.SCHEDULES) or first_score(K.SCHEDULE .. topic)
local due = appearance - now
for _, key in ipairs(sweeps and {K.EXPIRY, K.WATCH, K.REMINDERS} or {}) do
  due = math.min(due, math.max(first_score(key) - now, SHORTEST_SWEEP_GAP))
end

local stream = signal_stream(topic)
local last = call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
local is_empty = to and to.status ~= 'retired' and due > 0 and call('EXISTS', folder_key('unread', topic)) == 0
return {stream, last and last[1] or '0-0', due < span and math.floor(due), is_empty and 1 or 0}
