-- Deleting a message that waits no longer, with every trace of it but its receipt.
--include expectations/stages
--include from_source
--include state

local function delete(m)
  local result = m.marks.result
  remember_if_expected(m)
  unindex_by_source(m) -- What can fail comes first, so that no index names a message that is gone.
  if m.thread ~= '' then call('ZREM', K.THREAD .. m.thread, m.id) end
  if appears_at(m) then call('ZREM', appearance_of(m)) end
  call('ZREM', K.FAILURES .. m.to, m.id)
  call('ZREM', K.RETAINED .. m.to, m.id)
  call('ZREM', place_of(m))
  for _, key in ipairs({K.STATES, K.CONTENTS, K.BODIES}) do call('HDEL', key, m.id) end
  if result then call('HDEL', K.RESULTS, m.id) else signal(m.id) end
  spend((m.size + (result and result.size or 0)) / 16384) -- Freeing is quicker than copying.
end
