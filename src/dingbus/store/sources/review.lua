#!lua flags=allow-oom
-- Look over some of the sources, and bring back each time that Redis's clock left in the future
-- when it went back. It writes nothing for a source that is in order.
--
-- ARGV: a cursor, 0 at first. Returns the next cursor, 0 at last, and the sources brought back.
--include sources/source

-- Anything nearer comes round by itself. No lease and no back-off is as long.
local horizon = now + 30000

local function is_ahead(time) return (tonumber(time or 0) or math.huge) > horizon end

local function rewound(state)
  local fields = {}
  for _, field in ipairs({'lease_until', 'restart_at', 'declared_at'}) do
    if is_ahead(state[field]) then fields[field] = now end
  end
  -- A poller that asked for what is newer than this would miss all that comes until then.
  if is_ahead(state.last_success) then fields.last_success = '' end
  -- A start later than the declaration is the user's own `--since`.
  local is_chosen = tonumber(state.since or 0) > tonumber(state.declared_at or state.since or 0)
  if is_ahead(state.last_slot) or (is_ahead(state.since) and not is_chosen) then
    fields.since = is_chosen and math.max(state.since, now) or now
    fields.declared_at = now
    -- Without a next slot it is due, and its tick works that out. One under way must start anew.
    fields.last_slot, fields.next_slot, fields.revision = '', '', (state.revision or 0) + 1
  end
  return fields
end

local page, names = call('HSCAN', K.SOURCES, ARGV[1], 'COUNT', 100), {}
for index = 2, #page[2], 2 do
  local source = cjson.decode(page[2][index])
  local state = state_of(source.name)
  local fields = rewound(state)
  if next(fields) then
    if is_ahead(state.last_slot) then
      local earlier = call('HGET', K.RAN_AHEAD, source.name) or 0
      call('HSET', K.RAN_AHEAD, source.name, math.max(earlier, state.last_slot))
    end
    set_state(source.name, fields)
    names[#names + 1] = source.name
  end
  -- One that waits for a recipient must not count as long overdue when that comes back.
  local waits = source.follow and not source.paused and not has_active_recipient(source)
  local is_placed_ahead = is_ahead(call('ZSCORE', agenda_of(source), source.name))
    and not is_ahead(due_at(source, state))
  if next(fields) or waits or is_placed_ahead then place(source) end
end
return {page[1], names}
