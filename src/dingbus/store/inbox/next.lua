#!lua flags=allow-oom
-- Admit waiting messages to one invocation of their recipient, in as many steps as it takes.
--
-- ARGV: recipient, invocation, latest time of creation ('' for any), most messages in all,
--       characters still free, how many the earlier steps gave.
-- Returns {all of the invocation's ids as one string, characters still free, 1 if more may follow},
-- or 'again' while messages are appearing.
--include inbox/notices

local REMEMBERED_MILLIS = 7 * 86400000

local to, invocation, given = recipient(ARGV[1]), ARGV[2], tonumber(ARGV[6])
local memory = K.INVOCATION .. to.key .. ':' .. invocation

if let_appear(to.key) then return 'again' end
budget = BUDGET

local earlier = call('GET', memory)
if earlier and select(2, earlier:gsub('%x+', '')) ~= given then return {earlier, 0, 0} end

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

local turn = {
  invocation = invocation, started_at = tonumber(ARGV[3]) or now, limit = ARGV[4] - given,
  room = tonumber(ARGV[5]), length_of = length_of, has_some = given > 0,
}
local taken, is_cut_short = take_notices(to, turn)
if #taken == 0 then return {earlier or '', 0, 0} end

local ids = (given > 0 and earlier .. ' ' or '') .. ids_and_records(taken)
call('SET', memory, ids, 'PX', REMEMBERED_MILLIS)
return {ids, is_cut_short and turn.room or 0, is_cut_short and 1 or 0}
