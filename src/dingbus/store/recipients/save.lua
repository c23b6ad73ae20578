#!lua flags=allow-oom
-- Replace a declaration, unless somebody else changed it since it was read.
--
-- ARGV: recipient, the JSON that was read ('' for none), the new JSON.
-- Returns 'saved', 'changed', or 'successor_retired'.
--include queue
--include signals
--include subscriptions/changes

local key, expected, json = ARGV[1], ARGV[2], ARGV[3]
local stored = call('HGET', K.RECIPIENTS, key) or ''
if stored ~= expected and stored ~= json then return 'changed' end

local to = cjson.decode(json)
to.key = key
if to.successor then
  -- Only a live recipient can become a successor, so successors never form a cycle.
  local successor = recipient(to.successor:lower())
  if not successor or successor.status == 'retired' then return 'successor_retired' end
end

call('SET', K.FORMAT, K.FORMAT_VERSION)
call('HSET', K.RECIPIENTS, key, json)
call('ZADD', K.WATCH, 0, key) -- Its alert_after may have changed.
if to.retain then
  call('ZADD', K.RETAINING, 0, key)
elseif stored ~= '' and cjson.decode(stored).retain then
  call('ZREM', K.RETAINING, key)
  call('HDEL', K.RETAINED_UP_TO, key)
  call('UNLINK', K.RETAINED .. key)
end
if to.secret_env then call('SADD', K.SECRETS, to.secret_env) end
if to.notify_env then call('SADD', K.SECRETS, to.notify_env) end
if stored == '' then redis.pcall('XGROUP', 'CREATE', K.QUEUE .. key, K.GROUP, '0', 'MKSTREAM') end
call(to.status == 'retired' and 'SADD' or 'SREM', K.RETIRING, key)
if to.status == 'retired' then end_subscriptions(call('SMEMBERS', K.SUBSCRIPTIONS_OF .. key)) end

local old_host = stored ~= '' and cjson.decode(stored).host
if old_host then call('ZREM', K.POSTPONED .. old_host, key) end
if old_host and old_host ~= to.host then
  -- The score may be a lease, which the new host must wait out.
  local due = call('ZSCORE', K.DUE .. old_host, key)
  call('ZREM', K.DUE .. old_host, key)
  if due then call('ZADD', K.DUE .. to.host, due, key) end
end
if has_policy(to) or call('HEXISTS', K.WAKE_STATE, key) == 1 then
  -- The new options rule afresh, and without any, arrivals go unrecorded.
  note_wait(to, nil)
  if not has_policy(to) then to.wake_state = {waited = to.wake_state.waited} end
  save_wake_state(to)
end
hurry(to)
signal(key)
return 'saved'
