#!lua flags=allow-oom
-- Admit waiting messages to one invocation of their recipient, high priority first.
--
-- ARGV: recipient, invocation, latest time of creation ('' for any), most messages,
--       most characters.
-- Returns {id .. record}, the same ones for the same invocation, or false for an unknown recipient.
--include state

local TAKEN_MILLIS = 600000
local REMEMBERED_MILLIS = 7 * 86400000
local PAGE, MOST_EXAMINED = 200, 5000

local to, invocation = recipient(ARGV[1]), ARGV[2]
if not to then return false end
local started_at, limit, room = tonumber(ARGV[3]) or now, tonumber(ARGV[4]), tonumber(ARGV[5])
local memory, taken = K.INVOCATION .. to.key .. ':' .. invocation, K.TAKEN .. to.key
local admitted = {}

local earlier = call('GET', memory)
if earlier then
  for id in earlier:gmatch('%x+') do
    local m = load(id)
    if m then admitted[#admitted + 1] = id .. record_of(m) end
  end
  return admitted
end

local function characters(text) return select(2, text:gsub('[^\128-\191]', '')) end

-- A character is at most four bytes, so a body that cannot fit is never loaded.
local function length_of(m)
  if m.size / 4 > room then return math.huge end
  local subject = m.fixed:match('^' .. ('[^\31]*\31'):rep(9) .. '(.*)$')
  return characters(subject) + characters(call('HGET', K.BODIES, m.id))
end

local function is_free(m)
  return tonumber(m.at) <= started_at
    and now - tonumber(call('HGET', taken, m.id) or 0) >= TAKEN_MILLIS
end

local ids = {}

local function consider(m)
  if not (is_free(m) and still_deliverable(m, to)) then return end
  -- The first is admitted whatever its length, or a long message would never come.
  local length = length_of(m)
  if length > room and #ids > 0 then return end
  room = room - length
  call('HSET', taken, m.id, now)
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'admitted', invocation)
  ids[#ids + 1], admitted[#admitted + 1] = m.id, m.id .. save(m)
end

local cursor, examined = '-', 0
while to.status == 'active' and #ids < limit and room >= 0 and examined < MOST_EXAMINED do
  local members = call('ZRANGEBYLEX', folder_key('unread', to.key), cursor, '+', 'LIMIT', 0, PAGE)
  if #members == 0 then break end
  for _, member in ipairs(members) do
    if #ids < limit and room >= 0 then consider(load(member:sub(2))) end
  end
  cursor, examined = '(' .. members[#members], examined + #members
end

call('SET', memory, table.concat(ids, ' '), 'PX', REMEMBERED_MILLIS)
return admitted
