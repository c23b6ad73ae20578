-- The cycle's short way, for messages to which nothing has happened since the gate, and a recipient
-- with no rule but "in order, one after the other". It stores just what lease.lua and
-- acknowledge.lua would, without parsing a record (lua/message.lua has their layout).
-- Either function returns nil, having changed no message, where anything needs the long way.
--include delivery/head
--include due
--include ids
--include signals
--export acknowledge_plain, lease_plain

local UNTOUCHED, ATTEMPTED_ONCE = '^uQ0\31([^\31]+)\31\31$', '^uA1\31([^\31]+)\31\31(A [^\30]*)$'
-- Neither matches a content with a lag.
local ATTACHED_WITHOUT_DEADLINE = '^%+\31[^\31]+\31%x*\31\31'
local DEADLINE_SIZE_SOURCE = '^(%+?)\31[^\31]+\31%x*\31(%d*)\31[^\31]*\31.\31(%d+)\31([^\31]+)'
-- With no deadline, options or supersede key, it is in no index but its folder.
local BARE_RANK_SOURCE = '^[^\31]*\31[^\31]+\31%x*\31\31\31(.)\31%d+\31([^\31]+)\31\31'

local function is_plain(to)
  return to and (to.call or to.exec or to.http) and to.order ~= 'priority'
    and not (to.coalesced or has_policy(to) or has_lanes(to))
end

-- With its body attached if that is small, or nil for the long way.
local function deliverable_content(to, id, content)
  if not to.allow and content:find(ATTACHED_WITHOUT_DEADLINE) then return content end
  local plus, deadline, size, source = content:match(DEADLINE_SIZE_SOURCE)
  if not plus or (deadline ~= '' and tonumber(deadline) <= now) or not allows(to, source) then return end
  if plus == '' and tonumber(size) <= K.SMALL_BODY_BYTES then return '+' .. content .. call('HGET', K.BODIES, id) end
  return content
end

-- Returns {declaration, limit, {ids}, {contents}}. A small body is attached to its content.
local function lease_plain(to, limit, token, lease_end)
  if not is_plain(to) or call('HEXISTS', K.WATERMARKS, to.key) + call('EXISTS', K.LEASED .. to.key) > 0 then return end
  local entries, ids = head_of_queue(to, limit), {}
  if #entries == 0 then return end
  for index, entry in ipairs(entries) do ids[index] = entry[2] and entry[2][2] or '' end
  local states, contents = call('HMGET', K.STATES, unpack(ids)), call('HMGET', K.CONTENTS, unpack(ids))
  for index, id in ipairs(ids) do
    if not states[index] or states[index]:match(UNTOUCHED) ~= entries[index][1] then return end
    contents[index] = deliverable_content(to, id, contents[index])
    if not contents[index] then return end
    budget = budget - 1 - #contents[index] / 512
    if budget <= 0 then
      for later = #ids, index + 1, -1 do ids[later], contents[later] = nil, nil end
    end
  end
  reserve(to, token, lease_end)
  local first = string.format('uA1\31%s\31\31A %d %s', entries[1][1], now - time_in(ids[1]), to.host)
  call('HSET', K.STATES, ids[1], first)
  return {to.json, limit, ids, contents}
end

-- Gives each its result, and moves it to the archive. `states` are pairs for HSET.
local function archive(to, ids, states, outputs)
  local contents, unread, archived, results = call('HMGET', K.CONTENTS, unpack(ids)), {}, {}, {}
  for index, id in ipairs(ids) do
    local rank, source = contents[index]:match(BARE_RANK_SOURCE)
    if not rank or is_mail(source) then return false end
    unread[index], archived[2 * index - 1], archived[2 * index] = rank .. id, '0', id
  end
  local head, before, after = string.format('aD1\31\31{"result":{"status":"done","at":%d', now), nil, nil
  for index, id in ipairs(ids) do
    local state, output = states[2 * index], outputs[id]
    if state ~= before then before, after = state, '}}' .. state:sub(6) .. '\30a' .. state:match(' %S+$') end
    if output and output ~= '' then
      results[#results + 1] = id
      results[#results + 1] = output
      states[2 * index] = string.format('%s,"size":%d%s', head, #output, after)
    else
      states[2 * index] = head .. after
    end
  end
  if #results > 0 then call('HSET', K.RESULTS, unpack(results)) end
  call('ZREM', K.FOLDER .. 'unread:' .. to.key, unpack(unread))
  call('ZADD', K.FOLDER .. 'archived:' .. to.key, unpack(archived))
  for _, id in ipairs(to.retain and ids or {}) do call('ZADD', K.RETAINED .. to.key, now, id) end
  for _, id in ipairs(is_anybody_waiting() and ids or {}) do signal(id) end
  signal_a_result()
  return true
end

-- Returns true if it has taken the report.
local function acknowledge_plain(to, report, outputs)
  local ids = report.delivered
  if not report.is_plain or report.undelivered or #ids == 0 then return end
  if not is_plain(to) or call('HEXISTS', K.FAILING, to.key) == 1 then return end
  local found = call('HMGET', K.STATES, unpack(ids))
  local entries, states, state, last_age = {}, {}, nil, nil
  for index, id in ipairs(ids) do
    local entry, attempt = (found[index] or ''):match(index == 1 and ATTEMPTED_ONCE or UNTOUCHED)
    if not entry then return end
    local age = now - time_in(id)
    if attempt then
      state = string.format('uD1\31\31\31%s\30D %d', attempt, age)
    elseif age ~= last_age then
      state, last_age = string.format('uD1\31\31\31A %d %s\30D %d', age, to.host, age), age
    end
    entries[index], states[2 * index - 1], states[2 * index] = entry, id, state
  end
  if to.auto_archive and not archive(to, ids, states, outputs) then return end
  call('HSET', K.STATES, unpack(states))
  drop_head(to, entries)
  give_back(to, now)
  return true
end
