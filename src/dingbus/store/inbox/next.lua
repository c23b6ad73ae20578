#!lua flags=allow-oom
-- Admit waiting messages to one invocation of their recipient, in as many steps as it takes.
--
-- ARGV: recipient; the turn as JSON: invocation, limit, room (characters still free), lease,
--       remembered, passing_over (a set of ids), and optionally started_at; the cursor; how many
--       the earlier steps gave.
-- Returns {all of the invocation's ids as one string, characters still free, the next cursor or '',
-- milliseconds until the first lease that it passed over ends, or false},
-- 'again' while messages are appearing, or false if the recipient is unknown or retired.
--include inbox/notices

local to, turn, given = recipient(ARGV[1]), cjson.decode(ARGV[2]), tonumber(ARGV[4])
if not to or to.status == 'retired' then return false end
local memory = K.INVOCATION .. to.key .. ':' .. turn.invocation

if let_appear(to.key) then return 'again' end
budget = BUDGET

local earlier = call('GET', memory)
if earlier and select(2, earlier:gsub('%x+', '')) ~= given then return {earlier, 0, '', false} end

local function characters(text)
  spend(#text / 64)
  return select(2, text:gsub('[^\128-\191]', ''))
end

-- A character is at most four bytes, so a body that cannot fit is never loaded. A large body is
-- not counted either: its bytes stand for its characters.
local function length_of(m, room)
  if m.size / 4 > room then return math.huge end
  local subject = m.content:match('^' .. ('[^\31]*\31'):rep(10) .. '(.*)$')
  return characters(subject) + (m.size > 262144 and m.size or characters(body_of(m)))
end

turn.started_at, turn.limit, turn.has_some = turn.started_at or now, turn.limit - given, given > 0
turn.cursor, turn.length_of = ARGV[3], length_of
local taken, is_cut_short = take_notices(to, turn)

local ids = earlier or ''
if #taken > 0 then
  ids = (earlier and earlier .. ' ' or '') .. ids_and_records(taken)
  call('SET', memory, ids, 'PX', turn.remembered)
end
return {ids, turn.room, is_cut_short and turn.cursor or '', turn.first_lease_end or false}
