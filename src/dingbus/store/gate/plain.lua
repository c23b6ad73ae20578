-- The gate's short way, for a new event with no options whose recipient has no rule that could
-- touch it. It stores just what accept.lua would, with one write of each kind for a whole run.
-- It comes first in the script because Lua makes every function anew for each call.
--include by_source
--include due
--include folders
--include gate/new_ids
--include ids
--include signals
--export pass_plain

-- How many messages it has room for, if nothing else about it needs a closer look.
local function room_of(to)
  if to.status ~= 'active' or to.inbound ~= 'accept' or to.order == 'priority' then return 0 end
  if has_policy(to) or has_hooks(to) or call('HEXISTS', K.FAILING, to.key) == 1 then return 0 end
  local oldest = oldest_waiting(to.key)
  if oldest and not is_recent(time_in(oldest), to.alert_after * 1000) then return 0 end
  return to.max_unread - (oldest and call('ZCARD', folder_key('unread', to.key)) or 0)
end

-- Its recipient, its priority's rank, its source and the name as it was typed, if it is plain.
local function plain_heading(heading)
  local name, rank, source, options = heading:match('^([^\31]+)\31(.)\31([^\31]+)\31\31(.*)')
  -- That option matters only to a repeat, which takes the long way.
  if options ~= '' and options ~= '{"keep_first": true}' then return end
  local to = recipient(name:lower())
  if to and not (is_mail(source) or is_alert(source)) and allows(to, source) then return to, rank, source, name end
end

-- Ids, and pairs for the last writes. Only the first `filled` messages are whole.
local replies, contents, states, receipts, filled = {}, {}, {}, {}, 0
local lag

-- Only the indexes are written here, so an error leaves no half of a message to be found.
local function index_run(first, after, to, rank, source, name)
  local queue, ids, members, large = K.QUEUE .. to.key, {}, {}, nil
  local warning = worker_warning(to)
  for index = first, after - 1, 5 do
    local id, content, number = new_id(), ARGV[index + 3], #ids + 1
    local slot = 2 * (filled + number)
    -- Storing takes longer than the microsecond between two ids, so the first one's lag serves all.
    lag = lag or lag_of_last_id()
    if lag ~= '' or name ~= to.name then content = content:gsub('\31[^\31]+', lag .. '\31' .. to.name, 1) end
    if ARGV[index + 4] ~= '' then
      large = large or {}
      large[#large + 1], large[#large + 2] = id, ARGV[index + 4]
    end
    ids[number], replies[filled + number] = id, id
    members[2 * number - 1], members[2 * number] = '0', rank .. id
    contents[slot - 1], contents[slot] = id, content
    states[slot - 1], states[slot] = id, 'uQ0\31' .. redis.call('XADD', queue, '*', 'id', id) .. '\31\31'
    receipts[slot - 1], receipts[slot] = ARGV[index], id .. ARGV[index + 1] .. lag
  end
  replies[filled + 1] = {'created', ids[1], lag, to.name, warning}
  mark_due(to) -- First, since the index by source must name no message that is not stored.
  index_by_source(to.key, source, ids)
  call('ZADD', folder_key('unread', to.key), unpack(members))
  if large then call('HSET', K.BODIES, unpack(large)) end
  signal_inbox(to.key)
  spend(4 * #ids)
  filled = filled + #ids
end

local function known_keys()
  local keys, is_known = {}, {}
  for index = 2, #ARGV, 5 do keys[#keys + 1] = ARGV[index] end
  for place, known in ipairs(call('MGET', unpack(keys))) do
    if known then is_known[keys[place]] = true end
  end
  return is_known
end

-- A run is the new envelopes in a row that have one heading.
local function index_runs()
  local first, is_taken = 2, nil
  while first < #ARGV and has_budget() do
    local heading, after = ARGV[first + 2], first
    local to, rank, source, name = plain_heading(heading)
    if not to then return end
    is_taken = is_taken or known_keys()
    local room = to.room or room_of(to)
    while room > 0 and ARGV[after + 2] == heading and not is_taken[ARGV[after]] do
      is_taken[ARGV[after]], room, after = true, room - 1, after + 5
    end
    if after == first then return end
    index_run(first, after, to, rank, source, name)
    to.room, first = room, after
  end
end

-- Returns the replies to as many envelopes as it has stored, from the first on, or nil for none.
local function pass_plain()
  pcall(index_runs) -- The long way meets the same error, and knows whose it is.
  if filled == 0 then return end
  for number = #replies, filled + 1, -1 do replies[number] = nil end
  call('HSET', K.CONTENTS, unpack(contents, 1, 2 * filled))
  call('HSET', K.STATES, unpack(states, 1, 2 * filled))
  call('MSETNX', unpack(receipts, 1, 2 * filled))
  keep_last_id()
  count('accepted', filled)
  return replies
end
