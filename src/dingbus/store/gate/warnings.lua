-- What a sender should know about a recipient. Each warning is "kind since detail".
--include delivery/failing
--include folders
--include agents/listeners

local function stranded_since(to)
  local id = to.alert_after and oldest_waiting(to.key)
  if not id or is_recent(time_in(id), to.alert_after * 1000) then return nil end
  local m = look_up(id)
  local is_stranded = now - age_counts_from(m) >= to.alert_after * 1000 and not is_past_deadline(m)
  return is_stranded and age_counts_from(m) or nil
end

local function warnings_for(to)
  if not to.warnings then
    local found, since = {warning_about(to)}, stranded_since(to)
    local episode = takes_dings(to) and episode_of(to)
    if episode and episode.reason then found[#found + 1] = 'failing' end
    if since then found[#found + 1] = string.format('stranded %d', since) end
    to.warnings = found
  end
  return to.warnings
end
