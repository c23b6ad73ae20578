#!lua flags=no-writes
-- The newest message id, or '' if there never was a message.
--include base
--include ids

local last = call('GET', K.LAST_ID)
return last and id_at(last) or ''
