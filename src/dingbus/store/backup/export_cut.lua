#!lua flags=no-writes
-- The newest message id, or '' if there never was a message.
--include from_source

local last = call('GET', K.LAST_ID)
return last and id_of(last) or ''
