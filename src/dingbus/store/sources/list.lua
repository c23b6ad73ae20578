#!lua flags=no-writes
-- Read declared sources. ARGV: a page of their names.
-- Returns the time, then for each that exists: its JSON, its state's fields and values,
-- its newest history record or '', 1 if one of its recipients is active, the retired ones with their
-- successors, when it is due, and the last slot that it ran ahead of the clock.
--include sources/source

local rows = {}
for _, name in ipairs(ARGV) do
  local source, json = source_named(name)
  if source then
    rows[#rows + 1] = {
      json,
      call('HGETALL', K.SOURCE_STATE .. name),
      call('LINDEX', K.SOURCE_HISTORY .. name, -1) or '',
      has_active_recipient(source) and 1 or 0,
      retired_recipients(source),
      call('ZSCORE', agenda_of(source), name) or '0',
      call('HGET', K.RAN_AHEAD, name) or '0',
    }
  end
end
return {now, rows}
