#!lua flags=no-writes
-- Whether each recipient's DINGs move.
--
-- ARGV: recipients.
-- Returns for each a JSON object with the keys of `Progress` in store/stats/stats.py. It may stop early.
--include delivery/failing
--include guard
--include maintenance/retained
--include queue
--include stats/folder_sizes
--include stats/lane_progress

-- Nothing may come that could prove a handler mended.
local ALARMING_MILLIS = 3600000

local function due_at(to, first)
  local at = tonumber(call('ZSCORE', K.DUE .. to.host, to.key)
    or call('ZSCORE', K.POSTPONED .. to.host, to.key) or time_of(first))
  local head = look_up(first[2][2])
  if not head or call('HEXISTS', K.LEASES, to.key) == 0 then return at end
  return math.min(at, overdue_at(head, to))
end

local function progress_of(key)
  counts_of(key) -- For its error, if it has one.
  local to = recipient(key)
  local deletion_due_at = to and to.retain and first_deletion_at(to) or nil
  local deletion_planned_at = deletion_due_at and tonumber(call('ZSCORE', K.RETAINING, key) or 0)
  if not takes_dings(to) then
    return {deletion_due_at = deletion_due_at, deletion_planned_at = deletion_planned_at}
  end
  local episode, first = episode_of(to) or {}, start_of_queue(to)
  local progress = {
    queued = call('XLEN', K.QUEUE .. key), failed = call('ZCARD', K.FAILED .. key),
    deletion_due_at = deletion_due_at, deletion_planned_at = deletion_planned_at,
    due_at = first and due_at(to, first),
    error = episode.reason, failing_since = episode.reason and episode.since,
    is_alarming = episode.reason and episode.calm and is_recent(episode.failed_at, ALARMING_MILLIS),
    deferred_since = first and episode.deferred_since,
  }
  if has_lanes(to) then add_lane_progress(progress, to) end
  return progress
end

local found = {}
for index, key in ipairs(ARGV) do
  local is_read, progress = pcall(progress_of, key)
  if not is_read then progress = {fault = text_of(progress)} end
  progress.fault = progress.fault or call('GET', K.FAULT .. key) or nil
  progress.is_polled = is_polled(key) or nil
  found[index] = next(progress) and cjson.encode(progress) or '{}'
  if not has_budget() then break end
end
return found
