#!lua flags=allow-oom
-- A message, for a recipient that may see only its own. What waits for its owner's approval is
-- not yet its own.
--
-- ARGV: the id, the recipient that it must be to or from. Returns its record, 'withheld', or false.
--include state

local m, party = load(ARGV[1]), ARGV[2]
if not m then return false end
if m.to == party then return m.marks.withheld and 'withheld' or record_of(m) end
return m.source:lower() == K.MAIL_PREFIX .. party and record_of(m)
