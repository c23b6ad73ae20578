-- The gate: one (recipient, source, event id) makes one message.
--
-- ARGV: the mode, then five values for each envelope:
--   gate key; stamp (digest and nonce);
--   heading (recipient, priority, source, supersede key, and options as JSON or empty, joined by \31);
--   content, as it is stored if there is no lag and no option; body, or empty if it is attached.
-- Modes: 'each' gates them one by one, 'all' writes all or none, 'peek' stores nothing.
-- Returns a reply for each envelope, or in mode 'each' for the first few at least:
--   {'created' | 'deduplicated' | 'differs' | 'conflict', id, lag, name, warning...}
--   an id alone: created, and otherwise as the reply before it
--   {'new'}: it would be accepted, but nothing was written
--   {the code of a refusal, detail}
--
-- Lua does not roll back, so whatever can refuse comes before the first write. There is no
-- `#!lua` line: with one, a full Redis would refuse replays too.
--include gate/plain

local mode = ARGV[1]
local plain_replies = (mode == 'each' or (mode == 'all' and #ARGV == 6)) and pass_plain()
if plain_replies then return plain_replies end

--include gate/accept
--include guard
--include gate/warnings
--include results/result

local NO_OPTIONS = {}

local function envelope_at(index)
  local name, priority, source, supersede, options = ARGV[index + 2]:match('^(.-)\31(.)\31(.-)\31(.-)\31(.*)')
  local content, body = ARGV[index + 3], ARGV[index + 4]
  local tail, size = content:match('\31\31\31\31().\31(%d+)')
  local attached = size - #body
  return {
    key = ARGV[index], stamp = ARGV[index + 1], to_key = name:lower(),
    content = content:sub(tail, -attached - 1), body = attached > 0 and content:sub(-attached) or body,
    priority = WORD[priority], source = source, supersede = supersede,
    options = options == '' and NO_OPTIONS or cjson.decode(options),
  }
end

local function receipt(outcome, id, lag, to)
  return {outcome, id, lag, to.name, unpack(warnings_for(to))}
end

local function replay(e, known)
  local id, rest = known:sub(1, K.ID_LENGTH), known:sub(K.ID_LENGTH + 1)
  local stamp, lag = rest:sub(1, #e.stamp), rest:sub(#e.stamp + 1)
  local outcome = 'deduplicated'
  if stamp == e.stamp then
    outcome = 'created' -- This very call wrote it, and the reply was lost.
  elseif stamp:sub(1, K.DIGEST_BYTES) ~= e.stamp:sub(1, K.DIGEST_BYTES) then
    outcome = e.options.keep_first and 'differs' or 'conflict'
  end
  return receipt(outcome, id, lag, e.to)
end

local function count_waiting(to)
  to.waiting = call('ZCARD', folder_key('unread', to.key))
  if to.inbound == 'ask' then to.waiting = to.waiting + call('ZCARD', folder_key('held', to.key)) end
  return to.waiting
end

local function is_full(e)
  local to = e.to
  if not to.max_unread or (to.waiting or count_waiting(to)) < to.max_unread then return false end
  for _, state in ipairs(e.supersede ~= '' and {'unread', 'held'} or {}) do
    if call('HEXISTS', K.SUPERSEDE .. to.key, supersede_field(e, state)) == 1 then return false end
  end
  each_due(K.EXPIRY, expire)
  return count_waiting(to) >= to.max_unread
end

-- The reply, or nil for an envelope that is new and welcome.
local function check(e)
  local to = recipient(e.to_key)
  e.to = to
  if not to then return {'unknown_recipient'} end
  warnings_for(to) -- It reads the inbox, so any damage there shows before the first write.
  local known = call('GET', e.key)
  if known then return replay(e, known) end
  if to.status == 'retired' then return {'recipient_retired'} end
  if is_alert(e.source) then return nil end
  if to.inbound == 'refuse' then return {'inbound_refused'} end
  if not allows(to, e.source) then return {'source_not_allowed'} end
  if start_of(e) <= now or to.inbound == 'ask' then
    if is_full(e) then return {'inbox_full', to.max_unread} end
  elseif call('ZCARD', K.SCHEDULE .. to.key) >= K.MOST_SCHEDULED then
    return {'schedule_full', K.MOST_SCHEDULED}
  end
  if is_new_mail(e) then
    local limit, value = broken_mail_limit(e)
    if limit then return {limit, value} end
  end
end

local created, replayed = 0, {}
local IS_REPLAY = {deduplicated = true, differs = true}

local function write(e)
  local id, lag = accept(e)
  if not id then return {'redis_full'} end
  created = created + 1
  local answered = e.options.answers and load(e.options.answers)
  local is_held = e.to.inbound == 'ask' and not is_alert(e.source)
  if answered then give_result(answered, 'done', e.body, is_held and id or nil) end
  local reply = receipt('created', id, lag, e.to)
  if is_held then reply[#reply + 1] = 'held' end
  if (e.options.expires_at or math.huge) <= start_of(e) then reply[#reply + 1] = 'never_appears' end
  return reply
end

-- The original is closed in the same write that makes its copy.
local function forward(e)
  local original = load(e.options.forward_of)
  if not (original and is_waiting(original) and recipient(original.to).status == 'retired') then
    return {'not_waiting'}
  end
  spend(24) -- For the strings of two records.
  e.was_held = original.state == 'held' -- Retiring approves nothing.
  local reply = check(e) or write(e)
  if reply[1] == 'deduplicated' then
    -- Linking to a copy that nobody will read would lose the message without a word.
    local copy = load(reply[2])
    if not copy or (folder_of(copy.state) == 'gone' and copy.state ~= 'superseded') then
      return {'copy_is_gone'}
    end
  elseif reply[1] ~= 'created' then
    return reply
  end
  move(original, 'forwarded', reply[2])
  return reply
end

local function pass(e) return e.options.forward_of and forward(e) or check(e) or write(e) end

-- As a counter, this must not fail a replay at maxmemory.
local function note_replay(id)
  local m = look_up(id)
  if not m then return end
  m.marks.replays, m.marks.replayed_at = (m.marks.replays or 0) + 1, now
  redis.pcall('HSET', K.STATES, id, state_of(m))
end

local function look_ahead(e)
  call('XLEN', K.QUEUE .. e.to_key) -- For its error, if it has one.
  return check(e) or {'new'}
end

local function reply_of(work, e)
  local is_done, reply = guarded(e.to_key, work, e)
  return is_done and reply or {'recipient_broken', reply}
end

local replies = {}
if mode == 'each' then
  for index = 2, #ARGV, 5 do
    replies[#replies + 1] = reply_of(pass, envelope_at(index))
    if not has_budget() then break end
  end
else
  local envelopes, may_write = {}, mode == 'all'
  for index = 2, #ARGV, 5 do
    local e = envelope_at(index)
    local reply = reply_of(look_ahead, e)
    local outcome = reply[1]
    may_write = may_write and (outcome == 'new' or outcome == 'created' or IS_REPLAY[outcome])
    envelopes[#envelopes + 1], replies[#replies + 1] = e, reply
  end
  for index, e in ipairs(envelopes) do
    if may_write and replies[index][1] == 'new' then replies[index] = reply_of(write, e) end
  end
end

for _, reply in ipairs(replies) do
  if IS_REPLAY[reply[1]] then replayed[#replayed + 1] = reply[2] end
end
-- After a peek that finds anything new, the caller comes again.
if mode ~= 'peek' or #replayed == #replies then
  for _, id in ipairs(replayed) do pcall(note_replay, id) end
  keep_last_id()
  count('accepted', created)
  count('deduplicated', #replayed)
end
return replies
