#!lua flags=no-writes
-- The newest message id, or '' if there never was a message.
--include base

local last = call('GET', K.LAST_ID)
return last and string.format('%013x', last) or ''
