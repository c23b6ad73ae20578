-- A recipient's episode of DINGs that do not arrive. It makes one alert, and one when it ends.
-- K.FAILING holds it as JSON:
--   since, failed_at, failures    its first failure, its last, and how many came in a row
--   reason                        only while the last DING is one that failed
--   retry_at                      when the back-off ends
--   calm                          once it has had its alert: how long it must go without a failure
--   deferred_since, deferred_at   the first "not now" of a run, and the last
--include alerts
--include queue
--export episode_of, note_deferral, note_failure, begins_alarm, raise_alarm, end_episode_if_calm, note_success

-- Good and bad messages may take turns, and that is one episode. One that follows soon after
-- another must be calm for longer.
local CALM_MILLIS, LONG_CALM_MILLIS = 10000, 600000
local RUN_OF_DEFERRALS_MILLIS = 60000

local function episode_of(to)
  if to.episode == nil then
    local json = call('HGET', K.FAILING, to.key)
    to.episode = json and cjson.decode(json)
  end
  return to.episode
end

local function save_episode(to) call('HSET', K.FAILING, to.key, cjson.encode(to.episode)) end

local function note_deferral(to)
  to.episode = episode_of(to) or {}
  local is_run = is_recent(to.episode.deferred_at or 0, RUN_OF_DEFERRALS_MILLIS)
  to.episode.deferred_since, to.episode.deferred_at = is_run and to.episode.deferred_since or now, now
  save_episode(to)
end

local function note_failure(to, reason, retry_at)
  local before = episode_of(to) or {}
  -- Lanes that fail side by side count as one failure, or a blip would raise the alarm.
  local is_same = has_lanes(to) and before.retry_at and before.failed_at <= now and now < before.retry_at
  to.episode = {
    since = before.since or now, failed_at = now, failures = (before.failures or 0) + (is_same and 0 or 1),
    reason = reason, retry_at = is_same and math.max(before.retry_at, retry_at) or retry_at, calm = before.calm,
  }
  save_episode(to)
end

-- Returns whether `m` is the one that the episode's alert is about.
local function begins_alarm(to, m)
  if to.episode.calm or is_alert(m.source) then return false end
  to.episode.calm = begins_burst('failed', to.key, LONG_CALM_MILLIS) and CALM_MILLIS or LONG_CALM_MILLIS
  save_episode(to)
  return true
end

-- For a message that is failing and has attempts left, which it may never get to use.
local function raise_alarm(to, m)
  if begins_alarm(to, m) then owe_alert('failing', m) end
end

-- Returns when to ask again, if that could end the episode.
local function end_episode_if_calm(to)
  local episode = episode_of(to)
  if not (episode and episode.calm) or episode.reason then return nil end
  if is_recent(episode.failed_at, episode.calm) then return episode.failed_at + episode.calm end
  call('HSET', K.PENDING_ALERTS, 'recovered:' .. to.key .. ':' .. episode.since, '')
  call('HDEL', K.FAILING, to.key)
  to.episode = false
end

local function note_success(to)
  local episode = episode_of(to)
  if episode and not episode.calm then
    call('HDEL', K.FAILING, to.key)
    to.episode = false
  elseif episode and (episode.reason or episode.deferred_at) then
    to.episode = {since = episode.since, failed_at = episode.failed_at, calm = episode.calm}
    save_episode(to)
    call('ZADD', K.WATCH, 0, to.key)
  end
end
