#!lua flags=allow-oom
-- Renew the leases of sources in hand.
--
-- ARGV: four values for each: source, token, revision, why it waits or ''.
-- Returns for each 1 if its command may go on, else 0.
--include sources/source

local function renew(name, token, revision, waiting)
  local source, state = source_named(name), state_of(name)
  if state.token ~= token then return false end
  set_state(name, {lease_until = now + LEASE_MILLIS, doubted = '', waiting = waiting})
  if not source then return false end
  place(source)
  if state.revision == revision then return not source.follow or has_active_recipient(source) end
  -- A slot that has begun is finished under the declaration it began with.
  return not source.follow and (state.begun or state.asked) ~= nil
end

local answers = {}
for index = 1, #ARGV, 4 do
  answers[#answers + 1] = renew(unpack(ARGV, index, index + 3)) and 1 or 0
end
return answers
