#!lua flags=allow-oom
-- Put a page of the messages whose DING failed back in the queue.
--
-- ARGV: recipient, the id to start after.
-- Returns {cursor, or '' at the end, {records}}, or false for an unknown recipient.
--include state

local to = recipient(ARGV[1])
if not to then return false end

local cursor, retried = '', {}
for _, id in ipairs(call('ZRANGEBYLEX', K.FAILED .. to.key, '(' .. ARGV[2], '+', 'LIMIT', 0, K.PAGE)) do
  local m = load(id)
  if m.state == 'unread' then
    retry(m, to)
    retried[#retried + 1] = record_of(m)
  end
  cursor = id
  if not has_budget() then break end
end
if #retried > 0 then hurry(to) end
return {cursor, retried}
