#!lua
-- Put the next messages back in their queues, in their old order. After the last, open the bus.
--include backup/import_step
--include state
--include sources/source

local REMEMBERED_SECONDS = 3600

local popped = call('ZPOPMIN', K.IMPORT_QUEUE, K.PAGE)
for index = 1, #popped, 2 do
  local m = look_up(popped[index])
  enqueue(m)
  save(m)
  mark_due(recipient(m.to))
end
if #popped > 0 then return answer('more') end

for _, json in ipairs(call('HVALS', K.SOURCES)) do
  local source = cjson.decode(json)
  call('SADD', K.SOURCE_HOSTS, source.host)
  place(source)
end
call('SET', K.FORMAT, K.FORMAT_VERSION)
-- Kept for a while, so that this step is still known if its reply is lost.
call('EXPIRE', K.IMPORT, REMEMBERED_SECONDS)
return answer('done')
