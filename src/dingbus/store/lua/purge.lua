#!lua flags=allow-oom
-- Delete the oldest archived and gone messages. Their gate keys stay.
--
-- ARGV: recipient, least age in milliseconds, how many at most.
-- Returns how many it deleted, or false for an unknown recipient.
--include state

local to, age = recipient(ARGV[1]), tonumber(ARGV[2])
if not to then return false end

local purged = 0
for _, id in ipairs(ids_in(to.key, {'archived', 'gone'}, '', tonumber(ARGV[3]))) do
  local m = load(id)
  if age > 0 and now - m.at < age then break end
  call('ZREM', place_of(m))
  call('HDEL', K.MESSAGES, id)
  call('HDEL', K.BODIES, id)
  if m.thread ~= '' then call('ZREM', K.THREAD .. m.thread, id) end
  local by_source = K.FROM_SOURCE .. to.key .. ':' .. m.source
  call('XDEL', by_source, entry_of(id))
  if call('XLEN', by_source) == 0 then
    call('DEL', by_source)
    call('SREM', K.SOURCES_SEEN .. to.key, m.source)
  end
  purged = purged + 1
end
return purged
