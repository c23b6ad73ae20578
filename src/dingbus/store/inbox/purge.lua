#!lua flags=allow-oom
-- Delete a page of the oldest archived and gone messages. Their gate keys stay.
--
-- ARGV: recipient, least age in milliseconds, 1 for the read ones too.
-- Returns their ids, or false for an unknown recipient.
--include inbox/deletion

local to, age = recipient(ARGV[1]), tonumber(ARGV[2])
if not to then return false end

local purged = {}
for _, id in ipairs(ids_in(to.key, {'archived', 'gone', ARGV[3] == '1' and 'read' or nil}, '', K.PAGE)) do
  local m = look_up(id)
  if age > 0 and now - m.at < age then break end
  delete(m)
  purged[#purged + 1] = id
  if not has_budget() then break end
end
return purged
