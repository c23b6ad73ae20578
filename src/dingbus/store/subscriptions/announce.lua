#!lua flags=allow-oom
-- Write or remove routes.
--
-- ARGV: for each route its name in lower case, and its JSON or ''.
--include base

for index = 1, #ARGV, 2 do
  local key, json = ARGV[index], ARGV[index + 1]
  if json == '' then call('HDEL', K.ROUTES, key) else call('HSET', K.ROUTES, key, json) end
end
