#!lua flags=allow-oom
-- What a started turn has come to so far.
--
-- ARGV: recipient, group ('' for none), its conversation ('' for no change), the ids of the turn's
--       messages, then a word and a detail for each fact.
--include message

if ARGV[3] ~= '' then call('HSET', K.CONVERSATIONS .. ARGV[1], ARGV[2], ARGV[3]) end

for id in ARGV[4]:gmatch('%x+') do
  local m = #ARGV > 4 and look_up(id)
  local what, detail, _
  if m then what, _, detail = last_fact(m) end
  -- Unless this script was sent before.
  if m and not (what == ARGV[#ARGV - 1] and detail == ARGV[#ARGV]) then
    for index = 5, #ARGV, 2 do note(m, ARGV[index], ARGV[index + 1]) end
    save(m)
  end
end
return true
