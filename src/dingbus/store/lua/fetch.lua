#!lua flags=allow-oom
-- Messages by id.
--
-- ARGV: ids. Returns id .. record for each, or false where there is none.
--include state

local found = {}
for index, id in ipairs(ARGV) do
  local m = load(id)
  found[index] = m and id .. record_of(m) or false
end
return found
