#!lua flags=allow-oom
-- One step by the holder of a source's lease: change its state and add to its history.
--
-- ARGV: source, token, the step's own id, the revision that the step rests on or '',
--       state fields to set (JSON), a history record or ''.
-- Returns 1, or 0 if the lease is lost or the declaration has changed.
--include sources/source

local name, token, step, revision = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local source, state = source_named(name), state_of(name)
if state.step == step then return 1 end
if state.token ~= token or (revision ~= '' and revision ~= state.revision) then return 0 end

local fields = cjson.decode(ARGV[5])
if not source then
  if fields.token == '' then call('DEL', K.SOURCE_STATE .. name) end
  return 0
end
fields.step = step
set_state(name, fields)
add_history(name, ARGV[6])
place(source)
return 1
