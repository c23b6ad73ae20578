#!lua flags=no-writes
-- ARGV: expectations.
-- Returns {now, how many there are in all, {{declaration, state, when it is due} of each that exists}}.
--include base

local found = {}
for _, name in ipairs(ARGV) do
  local declaration = call('HGET', K.EXPECTATIONS, name)
  if declaration then
    local state, due_at = call('HGET', K.EXPECTATION_STATES, name), call('ZSCORE', K.EXPECTATIONS_DUE, name)
    found[#found + 1] = {declaration, state or '', tonumber(due_at or now)}
  end
end
return {now, call('HLEN', K.EXPECTATIONS), found}
