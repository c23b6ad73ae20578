-- A recipient's episode of failing DINGs, from the first failure until they arrive again. It makes
-- one alert, and one when it ends. K.FAILING holds it as JSON:
--   since, failed_at   its first failure and its last
--   reason             only while the last DING is one that failed
--   retry_at           when the back-off ends
--   given_up           how many messages ran out of attempts
--include alerts

-- Good and bad messages may take cycles in a backlog, and that is one episode.
local CALM_MILLIS = 10000

local function episode_of(to)
  if to.episode == nil then
    local json = call('HGET', K.FAILING, to.key)
    to.episode = json and cjson.decode(json)
  end
  return to.episode
end

local function save_episode(to) call('HSET', K.FAILING, to.key, cjson.encode(to.episode)) end

local function note_failure(to, reason, retry_at)
  to.episode = episode_of(to) or {since = now, given_up = 0}
  to.episode.failed_at, to.episode.reason, to.episode.retry_at = now, reason, retry_at
  save_episode(to)
end

local function note_given_up(to, m)
  if is_alert(m.source) then return end
  to.episode.given_up = to.episode.given_up + 1
  save_episode(to)
  report_setback('failed', m, to.episode.given_up == 1)
end

local function note_success(to, is_caught_up)
  local episode = episode_of(to)
  if not episode then return end
  if episode.given_up > 0 and not is_caught_up and is_recent(episode.failed_at, CALM_MILLIS) then
    episode.reason = nil
    return save_episode(to)
  end
  if episode.given_up > 0 then
    call('HSET', K.PENDING_ALERTS, 'recovered:' .. to.key .. ':' .. episode.since, '')
  end
  to.episode = false
  call('HDEL', K.FAILING, to.key)
end
