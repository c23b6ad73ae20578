#!lua flags=allow-oom
-- What someone who waits for a result needs to know.
--
-- ARGV: the id, the recipient that it must be to or from, or ''.
-- Returns {record, the result's body or false, milliseconds until it expires or false}, false for
-- an unknown message, or the id of a reply that is its result and which that recipient may not read.
--include state

local m, party = load(ARGV[1]), ARGV[2]
if not m or not (party == '' or m.to == party or m.source:lower() == K.MAIL_PREFIX .. party) then
  return false
end
local held_as = party ~= '' and m.marks.result and m.marks.result.held_as
if held_as then
  local reply = load(held_as)
  if not reply or reply.marks.withheld then return held_as end
end
local body = m.marks.result and (call('HGET', K.RESULTS, m.id) or '')
return {record_of(m), body or false, is_waiting(m) and m.deadline and m.deadline - now}
