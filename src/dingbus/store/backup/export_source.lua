#!lua flags=no-writes
-- One source at one moment. ARGV: its name.
-- Returns {its JSON, its state's fields and values, its history}, or false if it was removed.
--include sources/source

local source, json = source_named(ARGV[1])
return source and {
  json,
  call('HGETALL', K.SOURCE_STATE .. source.name),
  call('LRANGE', K.SOURCE_HISTORY .. source.name, 0, -1),
}
