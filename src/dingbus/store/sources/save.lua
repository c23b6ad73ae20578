#!lua flags=allow-oom
-- Replace or remove a source's declaration, unless it or its last slot changed since it was read.
--
-- ARGV: source, the JSON that was read ('' for none), the last slot that was read,
--       the new JSON ('' removes it), state fields to set (JSON), a history record or '',
--       'revised' if whoever runs it must take notice.
-- Returns 'saved' or 'changed'.
--include sources/source

local name, expected, last_slot, json = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local old, stored = source_named(name)
local state, key = state_of(name), K.SOURCE_STATE .. name
if (stored or '') ~= expected or (state.last_slot or '') ~= last_slot then return 'changed' end

-- The declaration comes first, so that a client is refused before it has changed anything.
if json == '' then call('HDEL', K.SOURCES, name) else call('HSET', K.SOURCES, name, json) end
if old then call('ZREM', agenda_of(old), name) end

if json == '' then
  call('DEL', key, K.SOURCE_HISTORY .. name)
  call('HDEL', K.RAN_AHEAD, name)
  if state.token then
    -- The lease outlives it, so that a namesake waits for the old command to end.
    set_state(name, {token = state.token, lease_until = state.lease_until,
      revision = (state.revision or 0) + 1})
    call('PEXPIRE', key, 60000)
  end
  return 'saved'
end

local source = cjson.decode(json)
call('SET', K.FORMAT, K.FORMAT_VERSION)
call('SADD', K.SOURCE_HOSTS, source.host)
call('PERSIST', key)
if ARGV[7] == 'revised' then call('HINCRBY', key, 'revision', 1) end
set_state(name, cjson.decode(ARGV[5]))
add_history(name, ARGV[6])
place(source)
return 'saved'
