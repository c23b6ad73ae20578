-- Every process's last heartbeat, as JSON. ARGV: the milliseconds for which a heartbeat holds.
--
-- One that dates from the future was taken before Redis's clock went back. It would keep a dead
-- process alive until the clock has caught up, so it is ended here; a live one beats again.
-- There is no `#!lua` line, so that a server that takes no writes still answers.
--include base

local TIMES = '"seen_at": (%d+), "alive_until": (%d+)' -- As beat.lua writes them.

local lifetime = tonumber(ARGV[1])
local stored, heartbeats = call('HGETALL', K.ROLES), {}
for index = 1, #stored, 2 do
  local field, json = stored[index], stored[index + 1]
  local seen_at, alive_until = json:match(TIMES)
  if tonumber(seen_at) > now + lifetime then
    json = json:gsub(TIMES,
      string.format('"seen_at": %d, "alive_until": %d', now - lifetime,
        now - lifetime + math.min(alive_until - seen_at, lifetime - 1)), 1)
    local place, instance = field:match('^(.*):([^:]*)$')
    redis.pcall('ZADD', K.ALIVE .. place, now - 1, instance)
    redis.pcall('HSET', K.ROLES, field, json)
  end
  heartbeats[#heartbeats + 1] = json
end
return heartbeats
