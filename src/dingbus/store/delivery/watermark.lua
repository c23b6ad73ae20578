-- A coalesced DING stands for the whole queue, however long. Beyond the messages that it lists,
-- only its last entry is kept, as a watermark. Those up to it are then marked a page at a time.
--include state

local LISTED_WHEN_COALESCED = 50

local function begin_attempt(m, host)
  m.attempts = m.attempts + 1
  if m.delivery == 'queued' then m.delivery = 'attempted' end
  note(m, 'attempted', host)
end

-- Returns how many of the entries it marked as delivered.
local function mark_entries(to, entries)
  local done, marked = {}, 0
  for index, entry in ipairs(entries) do
    if index > 1 and not has_budget() then break end
    local m = load(entry[2][2])
    if m and m.entry == entry[1] and still_deliverable(m, to) then
      forget_entry(m)
      m.attempts, m.delivery = m.attempts + 1, 'delivered'
      note(m, 'delivered')
      save(m)
      marked = marked + 1
      spend(14) -- For its entry, and for the strings.
    end
    done[index] = entry[1]
  end
  drop_entries(to.key, done)
  count('delivered', marked)
  return marked
end

-- Returns whether entries that have had their DING may still be in the queue.
local function catch_up_with_watermark(to)
  local watermark = call('HGET', K.WATERMARKS, to.key)
  if not watermark then return false end
  mark_entries(to, call('XRANGE', K.QUEUE .. to.key, '-', watermark, 'COUNT', 250))
  if call('XRANGE', K.QUEUE .. to.key, '-', watermark, 'COUNT', 1)[1] then return true end
  call('HDEL', K.WATERMARKS, to.key)
  return false
end
