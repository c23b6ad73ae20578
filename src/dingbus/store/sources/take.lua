#!lua flags=allow-oom
-- Lease a host's due sources.
--
-- ARGV: host, 'recurring' or 'followed', token, how many at most, one source's name or ''.
-- Returns the time, then for each source taken: its JSON, its state's fields and values, and its
-- retired recipients with their successors.
--include sources/source

-- After an outage or a suspension every lease has run out. A holder that is alive gets this long
-- to say so, or its command would run twice at once.
local DOUBT_MILLIS = 3000

local agenda = (ARGV[2] == 'followed' and K.FOLLOWED or K.RECURRING) .. ARGV[1]
local token, room, only = ARGV[3], tonumber(ARGV[4]), ARGV[5]
local taken = {}

local function consider(name)
  local source, json = source_named(name)
  -- Only the declaration says where a command may run.
  if not source or agenda_of(source) ~= agenda then return call('ZREM', agenda, name) end
  local state = state_of(name)
  if state.token and not state.doubted then
    set_state(name, {doubted = 1, lease_until = now + DOUBT_MILLIS})
  elseif source.follow and (is_at_rest(source, state) or not has_active_recipient(source)) then
    if not (state.token or is_at_rest(source, state)) then return end
    set_state(name, {token = '', lease_until = '', doubted = ''})
  else
    set_state(name, {token = token, lease_until = now + LEASE_MILLIS, doubted = '', waiting = '',
      since = state.since or now, revision = state.revision or 1})
    taken[#taken + 1] = {json, call('HGETALL', K.SOURCE_STATE .. name), retired_recipients(source)}
  end
  place(source)
end

for _, name in ipairs(call('ZRANGEBYSCORE', agenda, '-inf', now)) do
  if #taken >= room then break end
  if only == '' or only == name then consider(name) end
end
return {now, taken}
