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

if call('ZCOUNT', due, '-inf', now + AHEAD_MILLIS) > 0 then ring(host) end
