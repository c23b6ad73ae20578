#!lua flags=no-writes
-- What the wake policy would be asked now, for those who only report on it.
--
-- ARGV: recipients. Returns for each a question (delivery/rulings.lua), or false if it has no
-- policy or no DING to wait for. It may stop early.
--include delivery/rulings

local function question(key)
  local to = recipient(key)
  local demand = to and to.transport and to.status == 'active' and has_policy(to) and demand_of(to)
  return demand and as_question(to, demand)
end

local questions = {}
for index, key in ipairs(ARGV) do
  -- queue_progress.lua reports the error.
  local is_read, found = pcall(question, key)
  questions[index] = is_read and found or false
  if not has_budget() then break end
end
return questions
