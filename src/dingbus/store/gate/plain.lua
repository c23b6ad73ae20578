-- The gate's short way, for a new event with no options whose recipient has no rule that could
-- touch it. It stores just what accept.lua would, with one write of each kind for a whole run.
-- It comes first in the script because Lua makes every function anew for each call.
--include by_source
--include due
--include folders
--include gate/new_ids
--include signals
--export pass_plain

-- That option matters only to a repeat, which takes the long way.
local function is_plain(index) return ARGV[index + 5] == '' or ARGV[index + 5] == '{"keep_first": true}' end

-- How many messages it has room for, if nothing else about it needs a closer look.
local function room_of(to)
  if to.status ~= 'active' or to.inbound ~= 'accept' or to.order == 'priority' then return 0 end
  if has_policy(to) or has_hooks(to) or call('HEXISTS', K.FAILING, to.key) == 1 then return 0 end
  local oldest = oldest_waiting(to.key)
  if oldest and not is_recent(time_in(oldest), to.alert_after * 1000) then return 0 end
  return to.max_unread - (oldest and call('ZCARD', folder_key('unread', to.key)) or 0)
end

-- The envelopes from ARGV[first] on that share a recipient, a priority and a source, and are plain.
-- Returns the index after them, their recipient, their priority's rank and their source.
local function run_from(first, is_taken, rooms)
  local key = ARGV[first + 2]
  local to = recipient(key)
  local rank, source = ARGV[first + 3]:match('^(.)\31%d+\31([^\31]+)\31\31')
  if not is_plain(first) or not (to and source) or is_mail(source) or is_alert(source) or not allows(to, source) then return first end
  local room, index, same = rooms[key] or room_of(to), first, nil
  while room > 0 and ARGV[index + 2] == key and not is_taken[ARGV[index]] do
    if index > first then
      same = same or '^' .. rank .. '\31%d+\31' .. source:gsub('%p', '%%%0') .. '\31\31'
      if not (is_plain(index) and ARGV[index + 3]:find(same)) then break end
    end
    is_taken[ARGV[index]], room, index = true, room - 1, index + 6
  end
  rooms[key] = room
  return index, to, rank, source
end

-- Pairs for the last writes. Only the first `filled` messages are whole.
local replies, contents, states, receipts, filled = {}, {}, {}, {}, 0

-- Only the indexes are written here, so an error leaves no half of a message to be found.
local function index_run(first, after, to, rank, source)
  local queue, ids, members, large = K.QUEUE .. to.key, {}, {}, {}
  local warning = worker_warning(to)
  local last_lag, head
  for index = first, after - 1, 6 do
    local id, lag = new_id()
    local number, body = #ids + 1, ARGV[index + 4]
    local slot = 2 * (filled + number)
    replies[filled + number] = lag == last_lag and id or {'created', id, lag, to.name, warning}
    if lag ~= last_lag then last_lag, head = lag, lag .. '\31' .. to.name .. '\31\31\31\31' end
    ids[number], members[2 * number - 1], members[2 * number] = id, '0', rank .. id
    if #body <= K.ATTACHED_BODY_BYTES then
      contents[slot - 1], contents[slot] = id, '+' .. head .. ARGV[index + 3] .. body
    else
      contents[slot - 1], contents[slot] = id, head .. ARGV[index + 3]
      large[id] = body
    end
    states[slot - 1], states[slot] = id, 'uQ0\31' .. redis.call('XADD', queue, '*', 'id', id) .. '\31\31'
    receipts[slot - 1], receipts[slot] = ARGV[index], id .. ARGV[index + 1] .. lag
  end
  index_by_source(to.key, source, ids)
  mark_due(to)
  call('ZADD', folder_key('unread', to.key), unpack(members))
  for id, body in pairs(large) do call('HSET', K.BODIES, id, body) end
  signal_inbox(to.key)
  spend(4 * #ids)
  filled = filled + #ids
end

local function index_runs()
  if not is_plain(2) then return end
  local keys, is_taken, rooms, index = {}, {}, {}, 2
  for place = 2, #ARGV, 6 do keys[#keys + 1] = ARGV[place] end
  for place, known in ipairs(call('MGET', unpack(keys))) do is_taken[keys[place]] = known end
  while index < #ARGV and has_budget() do
    local after, to, rank, source = run_from(index, is_taken, rooms)
    if after == index then return end
    index_run(index, after, to, rank, source)
    index = after
  end
end

-- Returns the replies to as many envelopes as it has stored, from the first on.
local function pass_plain()
  pcall(index_runs) -- The long way meets the same error, and knows whose it is.
  for number = #replies, filled + 1, -1 do replies[number] = nil end
  if filled == 0 then return replies end
  call('HSET', K.CONTENTS, unpack(contents, 1, 2 * filled))
  call('HSET', K.STATES, unpack(states, 1, 2 * filled))
  call('MSETNX', unpack(receipts, 1, 2 * filled))
  keep_last_id()
  count('accepted', filled)
  return replies
end
