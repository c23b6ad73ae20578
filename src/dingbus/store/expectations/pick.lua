#!lua flags=allow-oom
-- Some expectations that are due, those first that have waited longest.
--
-- ARGV: how many. Returns their names.
--include expectations/due

if call('ZCARD', K.EXPECTATIONS_DUE) < call('HLEN', K.EXPECTATIONS) then
  for _, name in ipairs(call('HRANDFIELD', K.EXPECTATIONS, K.PAGE)) do
    call('ZADD', K.EXPECTATIONS_DUE, 'NX', now, name)
  end
end
for _, name in ipairs(call('ZRANGEBYSCORE', K.EXPECTATIONS_DUE, '(' .. LATEST_LOOK, '+inf', 'LIMIT', 0, K.PAGE)) do
  call('ZADD', K.EXPECTATIONS_DUE, now, name)
end
return call('ZRANGEBYSCORE', K.EXPECTATIONS_DUE, '-inf', now, 'LIMIT', 0, ARGV[1])
