#!lua flags=no-writes
-- Whether each recipient's DINGs move.
--
-- ARGV: recipients.
-- Returns for each a JSON object with the keys of `Progress` in store/stats/stats.py.
--include delivery/failing
--include queue
--include stats/folder_sizes

local function progress_of(key)
  counts_of(key) -- For its error, if it has one.
  local to = recipient(key)
  local first = takes_dings(to) and start_of_queue(to)
  if not first then return {} end
  local episode, head = episode_of(to) or {}, look_up(first[2][2])
  local what, at
  if head then what, at = last_fact(head) end
  local due_at = tonumber(call('ZSCORE', K.DUE .. to.host, key) or time_of(first))
  if what == 'attempted' and call('HEXISTS', K.LEASES, key) == 1 then
    -- A lease is renewed for as long as its worker lives, even if the DING never ends.
    due_at = math.min(due_at, at + to.timeout * 1000)
  end
  return {
    queued = call('XLEN', K.QUEUE .. key), due_at = due_at, error = episode.reason,
    failing_since = episode.reason and episode.since,
    deferred_since = head and head.marks.deferred_at,
  }
end

local found = {}
for index, key in ipairs(ARGV) do
  local is_read, progress = pcall(progress_of, key)
  if not is_read then progress = {fault = type(progress) == 'table' and progress.err or tostring(progress)} end
  progress.fault = progress.fault or call('GET', K.FAULT .. key) or nil
  found[index] = next(progress) and cjson.encode(progress) or '{}'
end
return found
