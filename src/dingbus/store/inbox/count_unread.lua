#!lua flags=allow-oom
-- The one look that an empty inbox costs whoever waits on it.
--
-- ARGV: recipient. Returns how many are unread, or false if it is unknown or retired.
--include state

local to = recipient(ARGV[1])
if not to or to.status == 'retired' then return false end
let_appear(to.key)
return call('ZCARD', folder_key('unread', to.key))
