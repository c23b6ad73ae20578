#!lua
-- Store and index messages. Each recipient's come in the order of their ids.
--
-- ARGV after the token and the step, for each message: id, state, content, body, when it was
--       handed in, its place in the queue or '', when a turn took it or '', 1 if it has no marks,
--       and its result's body.
--include backup/import_step
--include gate/accept
--include migrations/format_1

for index = 3, #ARGV, 9 do
  local id, state, content, body, handed_in, place, taken, lacks_marks, result =
    unpack(ARGV, index, index + 8)
  local m = parse(id, state, content)
  if lacks_marks == '1' then m.marks = marks_from_history(m) end
  if result ~= '' then call('HSET', K.RESULTS, id, result) end
  file_message(m, body)
  if appears_at(m) and m.marks.waiting_since then index_appearance(m) end
  if not is_waiting(m) then
    index_failure(m)
  else
    if m.supersede ~= '' then hold_key(m, tonumber(handed_in)) end
    if m.delivery == 'failed' then call('ZADD', K.FAILED .. m.to, 0, id) end
    local span = m.marks.lease and string.format(' %d', m.marks.lease) or ''
    if taken ~= '' then call('HSET', K.TAKEN .. m.to, id, taken .. span) end
    if place ~= '' then call('ZADD', K.IMPORT_QUEUE, place, id) end
  end
end
return answer('done')
