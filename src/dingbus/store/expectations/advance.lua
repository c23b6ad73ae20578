#!lua flags=allow-oom
-- Keep what a look at some expectations found, unless another look or a declaration came first.
--
-- ARGV: for each: its name, the declaration and the state that were read, the new state,
--       when to look again.
-- Returns 1 for each that is saved, else 0.
--include base

local saved = {}
for index = 1, #ARGV, 5 do
  local name, declaration, before, after, due_at = unpack(ARGV, index, index + 4)
  local state = call('HGET', K.EXPECTATION_STATES, name) or ''
  local stands = call('HGET', K.EXPECTATIONS, name) == declaration and (state == before or state == after)
  if stands and state ~= after then call('HSET', K.EXPECTATION_STATES, name, after) end
  if stands then call('ZADD', K.EXPECTATIONS_DUE, due_at, name) end
  saved[#saved + 1] = stands and 1 or 0
end
return saved
