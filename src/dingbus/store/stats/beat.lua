#!lua flags=allow-oom
-- Record that a role's process is alive, or that it stopped.
--
-- ARGV: role:host, instance, milliseconds for which that holds (0: it stops now), JSON.
--include base

local place, instance, lifetime = ARGV[1], ARGV[2], tonumber(ARGV[3])
local alive = K.ALIVE .. place

-- Of the processes that are gone, only the last is remembered, until another takes its place.
for _, dead in ipairs(call('ZRANGEBYSCORE', alive, '-inf', now)) do
  call('ZREM', alive, dead)
  call('HDEL', K.ROLES, place .. ':' .. dead)
end
local alive_until = lifetime > 0 and now + lifetime or now - 1
call('ZADD', alive, alive_until, instance)
call('HSET', K.ROLES, place .. ':' .. instance,
  '{"seen_at": ' .. now .. ', "alive_until": ' .. alive_until .. ', ' .. ARGV[4]:sub(2))
