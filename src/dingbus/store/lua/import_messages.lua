#!lua
-- Store and index messages. Each recipient's come in the order of their ids.
--
-- ARGV after the token and the step, for each message: id, record, body, when it was handed in,
--       its place in line or '', when a turn took it or ''.
--include importing
--include admit

for index = 3, #ARGV, 6 do
  local id, record, body, handed_in, place, taken = unpack(ARGV, index, index + 5)
  local m = parse(id, record)
  call('HSET', K.BODIES, id, body)
  file_message(m, entry_of(id))
  if is_waiting(m) then
    if m.supersede ~= '' then
      call('HSET', K.SUPERSEDE .. m.to, supersede_field(m), id .. handed_in)
    end
    if m.delivery == 'failed' then call('ZADD', K.FAILED .. m.to, 0, id) end
    if taken ~= '' then call('HSET', K.TAKEN .. m.to, id, taken) end
    if place ~= '' then call('ZADD', K.IMPORT_LINE, place, id) end
  end
end
return answer('done')
