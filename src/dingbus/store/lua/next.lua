#!lua flags=allow-oom
-- Admit waiting messages to one invocation of their recipient.
--
-- ARGV: recipient, invocation, latest time of creation ('' for any), most messages,
--       most characters.
-- Returns {id .. record}, the same ones for the same invocation, or false for an unknown recipient.
--include notices

local REMEMBERED_MILLIS = 7 * 86400000

local to, invocation = recipient(ARGV[1]), ARGV[2]
if not to then return false end
local memory = K.INVOCATION .. to.key .. ':' .. invocation

local earlier = call('GET', memory)
if earlier then return select(2, ids_and_records(load_all(earlier))) end

local function characters(text) return select(2, text:gsub('[^\128-\191]', '')) end

-- A character is at most four bytes, so a body that cannot fit is never loaded.
local function length_of(m, room)
  if m.size / 4 > room then return math.huge end
  local subject = m.fixed:match('^' .. ('[^\31]*\31'):rep(9) .. '(.*)$')
  return characters(subject) + characters(call('HGET', K.BODIES, m.id))
end

local ids, records = ids_and_records(take_notices(to, {
  invocation = invocation, started_at = tonumber(ARGV[3]) or now, limit = tonumber(ARGV[4]),
  room = tonumber(ARGV[5]), length_of = length_of,
}))
call('SET', memory, ids, 'PX', REMEMBERED_MILLIS)
return records
