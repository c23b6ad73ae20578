#!lua
-- Store a subscription.
--
-- ARGV: its id, its recipient, its JSON without a version, the most for one recipient and for all.
-- Returns 'added', 'retired', 'too_many_of_one' or 'too_many'.
--include recipient
--include subscriptions/changes

local id, key, json = ARGV[1], ARGV[2], ARGV[3]
if call('HEXISTS', K.SUBSCRIPTIONS, id) == 1 then return 'added' end
if recipient(key).status == 'retired' then return 'retired' end
if call('SCARD', K.SUBSCRIPTIONS_OF .. key) >= tonumber(ARGV[4]) then return 'too_many_of_one' end
if call('HLEN', K.SUBSCRIPTIONS) >= tonumber(ARGV[5]) then return 'too_many' end

call('HSET', K.SUBSCRIPTIONS, id, '{"version": ' .. next_version() .. ', ' .. json:sub(2))
call('SADD', K.SUBSCRIPTIONS_OF .. key, id)
return 'added'
