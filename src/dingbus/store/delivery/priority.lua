-- Finding queued messages by their priority. The unread folder is in that order already, so the
-- queue needs no second index: only a note of how far the folder has had its DINGs.
--include folders
--include delivery/policy_state
--export entries_by_priority, find_queued, keep_place

local FIRST_PAGE = 4

-- Adds queued messages of one priority to `found`, oldest first, until it holds `limit`. Returns
-- false if the budget ran out first. The caller saves the wake state if `to.has_passed_more`.
local function find_queued(found, to, priority, limit)
  local state, rank, size = wake_state(to), CODE[priority], math.max(limit - #found, FIRST_PAGE)
  state.passed = state.passed or {}
  local cursor, is_passing = state.passed[priority] or '(' .. rank, true
  while #found < limit do
    if not has_budget() then return false end
    local ids = call('ZRANGEBYLEX', folder_key('unread', to.key), cursor, '(' .. rank .. 'g', 'LIMIT', 0, size)
    for index, member in ipairs(ids) do ids[index] = member:sub(#rank + 1) end
    for index, m in ipairs(look_up_all(ids)) do
      cursor = '(' .. rank .. ids[index]
      if m and m.entry ~= '' and not is_past_deadline(m) then
        if #found < limit then found[#found + 1] = m end
        is_passing = false
      elseif is_passing then
        state.passed[priority], to.has_passed_more = cursor, true
      end
    end
    if #ids < size then break end
    size = K.PAGE
  end
  return true
end

local function keep_place(to)
  if to.has_passed_more then save_wake_state(to) end
  to.has_passed_more = nil
end

-- Up to `limit` entries as a stream gives them, highest priority first; nil to be asked again.
local function entries_by_priority(to, limit)
  local found = {}
  local is_whole = find_queued(found, to, 'high', limit) and find_queued(found, to, 'normal', limit)
    and find_queued(found, to, 'low', limit)
  keep_place(to)
  for index, m in ipairs(found) do found[index] = {m.entry, {'id', m.id}} end
  return (is_whole or #found > 0) and found or nil
end
