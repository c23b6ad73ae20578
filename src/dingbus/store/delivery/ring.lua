#!lua flags=allow-oom
-- Ring a host's doorbell if anything is due there, or will be before the next ring.
--
-- ARGV: host, a lease's length in milliseconds.
--include delivery/failing
--include guard
--include queue

local AHEAD_MILLIS = 1500

local host, due = ARGV[1], K.DUE .. ARGV[1]

-- Only a back-off lies this far ahead. Any other time is from before the clock was set back.
local horizon = now + ARGV[2] + RETRY_MILLIS
local far = call('ZREVRANGEBYSCORE', due, '+inf', horizon, 'WITHSCORES', 'LIMIT', 0, 200)
for index = 1, #far, 2 do
  local key = far[index]
  local episode = episode_of({key = key})
  local is_back_off = episode and episode.retry_at and episode.failed_at <= now
  if not (is_back_off and tonumber(far[index + 1]) <= episode.retry_at) then
    call('ZADD', due, now + call('HEXISTS', K.LEASES, key) * ARGV[2], key)
  end
end

local postponed = K.POSTPONED .. host
local too_late = now + LONGEST_POSTPONEMENT_MILLIS + 1
for _, key in ipairs(call('ZRANGEBYSCORE', postponed, too_late, '+inf', 'LIMIT', 0, K.PAGE)) do
  call('ZADD', postponed, now, key)
end

for _, key in ipairs({due, postponed}) do
  if call('ZCOUNT', key, '-inf', now + AHEAD_MILLIS) > 0 then ring(host) end
end
