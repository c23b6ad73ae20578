#!lua flags=no-writes
-- What a queued message waits for, if its recipient's DINGs go side by side.
--
-- ARGV: the id. Returns {'group', the id of the message at its front, if that is known},
-- {'concurrency'}, {'started'} if its own DING is under way or backing off, or false.
--include delivery/lane_index

local m = look_up(ARGV[1])
local to = m and m.entry ~= '' and recipient(m.to)
if not (to and takes_dings(to) and has_lanes(to)) then return false end
if is_in_lane_lease(m, to) then return {'started'} end

local lane, leased = lane_of(m, to), K.LEASED .. to.key
local first = first_in_lane(to, lane)
local ahead = first and first.id ~= m.id and look_up(first.id)
ahead = ahead and ahead.entry == first.entry and ahead.id
if tonumber(call('ZSCORE', leased, lane) or 0) > now then return {'group', ahead} end
if call('ZSCORE', K.BACKING_OFF .. to.key, lane) then return ahead and {'group', ahead} or {'started'} end
-- An agent's turn takes those ahead of it too.
if ahead and not starts_agent(to) then return {'group', ahead} end
return call('ZCOUNT', leased, now + 1, '+inf') >= (to.concurrency or 1) and {'concurrency'}
