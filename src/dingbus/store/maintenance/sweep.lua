#!lua flags=allow-oom
-- One step of what time alone makes due: scheduled messages, deadlines, stranded mail, reminders
-- and watermarks. It also reports the work that others left unfinished, and writes nothing when
-- there is none.
--
-- Returns {1 if more is due, {cause, record, ...} of some pending alerts, {retiring recipients},
-- {{recipient, question for its wake policy}}, 1 if an expectation is due,
-- how many recipients are due for retention}.
--include guard
--include maintenance/appearances
--include agents/reminders
--include maintenance/stranded
--include delivery/watermark
--include expectations/due

local HOURS_KEPT = 25
local ALERTS_IN_A_STEP, SAMPLED = 25, 3

-- `look` returns when to look at the recipient again, or nothing.
local function look_at_each_due(key, look, longest_gap)
  -- A time that is further off than the rule allows is from before the clock was set back.
  local sample = call('ZRANDMEMBER', key, SAMPLED, 'WITHSCORES') or {}
  for index = 1, #sample, 2 do
    local is_known, gap = pcall(function() return longest_gap(recipient(sample[index])) end)
    if is_known and sample[index + 1] - now > gap then call('ZADD', key, now, sample[index]) end
  end
  return each_due(key, function(name)
    local is_done, at = guarded(name, function() return recipient(name) and look(recipient(name)) end)
    at = is_done and at or not is_done and now + RETRY_MILLIS
    if at then call('ZADD', key, at, name) else call('ZREM', key, name) end
  end)
end

local function expire_due()
  return each_due(K.EXPIRY, function(id)
    local owner = (call('HGET', K.CONTENTS, id) or ''):match('\31([^\31]+)') or K.POSTMASTER
    guarded(owner:lower(), expire, id)
  end)
end

local function watch_everybody()
  if call('ZCARD', K.WATCH) >= call('HLEN', K.RECIPIENTS) then return end
  for _, name in ipairs(call('HRANDFIELD', K.RECIPIENTS, K.PAGE)) do
    call('ZADD', K.WATCH, 'NX', 0, name)
  end
end

local function catch_up(name) return catch_up_with_watermark(recipient(name)) end

local function catch_up_with_watermarks()
  local more = false
  for _, name in ipairs(call('HRANDFIELD', K.WATERMARKS, SAMPLED) or {}) do
    local is_done, is_behind = guarded(name, catch_up, name)
    more = more or (is_done and is_behind)
  end
  return more
end

local function fold_old_counts()
  if call('HLEN', K.COUNTS) <= 8 * HOURS_KEPT then return end
  local counts, oldest = call('HGETALL', K.COUNTS), math.floor(now / 3600000) - HOURS_KEPT
  for index = 1, #counts, 2 do
    local what, hour = counts[index]:match('^(.*):(%d+)$')
    if hour ~= '0' and tonumber(hour) < oldest then
      call('HINCRBY', K.COUNTS, what .. ':0', counts[index + 1])
      call('HDEL', K.COUNTS, counts[index])
    end
  end
end

local questions = {}

local function watch(to)
  if to.retain then call('ZADD', K.RETAINING, 'NX', 0, to.key) end -- As after an import.
  local again_at, question = look_for_stranded(to)
  if question then questions[#questions + 1] = {to.key, question} end
  return math.min(again_at, end_episode_if_calm(to) or math.huge)
end

-- An agent is looked at once per gap, so reminders never come closer together than that.
local function remind_and_plan(to) return remind(to) and now + first_gap(to) end

watch_everybody()
fold_old_counts()
local more = let_all_appear()
  or expire_due()
  or look_at_each_due(K.WATCH, watch, patience_of)
  or look_at_each_due(K.REMINDERS, remind_and_plan, first_gap)
  or catch_up_with_watermarks()

local alerts = call('HRANDFIELD', K.PENDING_ALERTS, ALERTS_IN_A_STEP, 'WITHVALUES') or {}
return {more and 1 or 0, alerts, call('SRANDMEMBER', K.RETIRING, SAMPLED), questions,
  is_an_expectation_due() and 1 or 0, call('ZCOUNT', K.RETAINING, '-inf', now)}
