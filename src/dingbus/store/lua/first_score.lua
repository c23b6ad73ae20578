-- The lowest score of a sorted set, which is infinite for an empty one.
--include base

local function first_score(key) return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge end
