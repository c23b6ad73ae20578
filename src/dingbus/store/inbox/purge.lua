#!lua flags=allow-oom
-- Delete a page of the oldest archived and gone messages. Their gate keys stay.
--
-- ARGV: recipient, least age in milliseconds.
-- Returns how many it deleted, or false for an unknown recipient.
--include by_source
--include expectations/stages
--include state

local to, age = recipient(ARGV[1]), tonumber(ARGV[2])
if not to then return false end

local purged = 0
for _, id in ipairs(ids_in(to.key, {'archived', 'gone'}, '', K.PAGE)) do
  local m = look_up(id)
  if age > 0 and now - m.at < age then break end
  call('ZREM', place_of(m))
  for _, key in ipairs({K.STATES, K.CONTENTS, K.BODIES}) do call('HDEL', key, id) end
  if m.marks.result then call('HDEL', K.RESULTS, id) else signal(id) end
  if m.thread ~= '' then call('ZREM', K.THREAD .. m.thread, id) end
  remember_if_expected(m)
  if appears_at(m) then call('ZREM', appearance_of(m)) end
  call('ZREM', K.FAILURES .. m.to, id)
  unindex_by_source(m)
  purged = purged + 1
  spend((m.size + (m.marks.result and m.marks.result.size or 0)) / 16384) -- Freeing is quicker than copying.
  if not has_budget() then break end
end
return purged
