#!lua flags=allow-oom
-- Messages by id.
--
-- ARGV: ids. Returns the record of each, or false where there is none, for as many as the
-- budget allows.
--include state

local found = {}
for index, id in ipairs(ARGV) do
  local m = load(id)
  found[index] = m and record_of(m) or false
  if not has_budget() then break end
end
return found
