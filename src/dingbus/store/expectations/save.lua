#!lua flags=allow-oom
-- Replace or remove an expectation, unless it has changed since it was read.
--
-- ARGV: its name, the declaration and the state that were read ('' for none),
--       the new declaration ('' removes it), the new state.
-- Returns 'saved' or 'changed'.
--include base

local name, before, state_before, after, state = unpack(ARGV)
local stored = call('HGET', K.EXPECTATIONS, name) or ''
if stored == after then return 'saved' end
if stored ~= before or (before ~= '' and (call('HGET', K.EXPECTATION_STATES, name) or '') ~= state_before) then
  return 'changed'
end

local function pair_in(json)
  local declared = cjson.decode(json)
  return declared.recipient:lower() .. ':' .. declared.source
end

-- The declaration comes first, so that a client is refused before it has changed anything.
if after == '' then
  call('HDEL', K.EXPECTATIONS, name)
  call('HDEL', K.EXPECTATION_STATES, name)
  call('ZREM', K.EXPECTATIONS_DUE, name)
else
  call('HSET', K.EXPECTATIONS, name, after)
  call('SET', K.FORMAT, K.FORMAT_VERSION)
  call('HSET', K.EXPECTATION_STATES, name, state)
  call('ZADD', K.EXPECTATIONS_DUE, now, name)
  call('SADD', K.EXPECTED .. pair_in(after), name)
end

local left = before ~= '' and pair_in(before)
if left and (after == '' or pair_in(after) ~= left) then
  call('SREM', K.EXPECTED .. left, name)
  if call('EXISTS', K.EXPECTED .. left) == 0 then call('DEL', K.EXPECTED_GONE .. left) end
end
return 'saved'
