#!lua flags=allow-oom
-- Give a message its result. The first stands, and the same again changes nothing.
--
-- ARGV: the id, the status, the body, the recipient that must own it or ''.
-- Returns {'done' | 'wrong_state', record}, or {'unknown_message'}.
--include results/result

local id, status, body, owner = unpack(ARGV)
local m = load(id)
if not m or (owner ~= '' and m.to ~= owner) then return {'unknown_message'} end

local first = m.marks.result
local is_same = first and first.status == status and (first.size or 0) == #body
  and (call('HGET', K.RESULTS, id) or '') == body
return {(is_same or give_result(m, status, body)) and 'done' or 'wrong_state', record_of(m)}
