#!lua flags=no-writes
-- Look for the message that came furthest in each of some windows of time, newest first.
--
-- ARGV: the most messages to look at in each; then for each: recipient, source, the window's
--       start and end (which it leaves out), the stage that is enough, the cursor or ''.
-- Returns a JSON object with the keys of `Sighting` (state.py) for each, as far as the budget goes.
--include expectations/stages
--include from_source
--include guard
--include recipient

local AT_ONCE = 16
local most = tonumber(ARGV[1])

-- Ids are times, so a search can begin at the window's end, unless they run ahead of the clock.
local function cursor_at(millis)
  local are_ahead = tonumber(call('GET', K.LAST_ID) or 0) > now_micros
  return are_ahead and '' or id_at(millis * 1000)
end

-- Only the newest of each stage is remembered. One that came after the window may have taken
-- the place of one inside it, and a false alarm would be worse than one that is over already.
local function among_deleted(pair, start, finish, enough)
  local best, gone = {stage = STAGE.none}, call('HGETALL', K.EXPECTED_GONE .. pair)
  for index = 1, #gone, 2 do
    local stage, at = tonumber(gone[index]), tonumber(gone[index + 1])
    if stage > best.stage and at >= start and at <= now and (at < finish or stage >= enough) then
      best = {stage = stage, at = at}
    end
  end
  return best
end

local function search(to, source, start, finish, enough, cursor)
  local best, seen = {stage = STAGE.none}, 0
  if cursor == '' then cursor = cursor_at(finish) end
  repeat
    local ids = ids_from(to, source, cursor, AT_ONCE, true)
    cursor = ids[AT_ONCE]
    for _, id in ipairs(ids) do
      local m = look_up(id)
      local at, stage = counts_at(m), stage_of(m)
      if at >= start and at < finish and stage > best.stage then
        best = {stage = stage, at = at, message_id = id, state = m.state}
      end
      seen = seen + 1
      if best.stage >= enough then return best, seen end
      if stored_at(m) < start then
        cursor = nil
        break
      end
    end
  until not cursor or seen >= most or not has_budget()
  local deleted = among_deleted(to .. ':' .. source, start, finish, enough)
  return deleted.stage > best.stage and deleted or best, seen, cursor
end

local function answer(key, source, start, finish, enough, cursor)
  local found, seen, rest = search(key, source, tonumber(start), tonumber(finish), tonumber(enough), cursor)
  local to = recipient(key) or {status = 'retired'}
  found.seen, found.cursor = seen, rest
  found.is_retired, found.pulls = to.status == 'retired', not to.transport
  return found
end

local answers = {}
for index = 2, #ARGV, 6 do
  if not has_budget() then break end
  local is_read, found = pcall(answer, unpack(ARGV, index, index + 5))
  answers[#answers + 1] = cjson.encode(is_read and found or {fault = text_of(found)})
  spend(8)
end
return answers
