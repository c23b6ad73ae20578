-- Telling those who wait on a topic to look again (inbox/signals.py). A topic is a recipient, a
-- message's id, or K.EVERY_INBOX. A signal uses up the waiters' request for it.
--include base
--export is_anybody_waiting, signal, signal_a_result, signal_inbox, signal_stream

-- Topics share a few streams, so that a process reads them all on a few connections.
local function signal_stream(topic)
  local sum = 0
  for index = 1, #topic do sum = (sum * 31 + topic:byte(index)) % 65521 end
  return K.SIGNALS .. sum % K.SIGNAL_STREAMS
end

local is_anybody_waiting, signal
do
  local is_waited_for, signalled = nil, {}

  function is_anybody_waiting()
    if is_waited_for == nil then is_waited_for = call('EXISTS', K.WAITED_FOR) == 1 end
    return is_waited_for
  end

  -- pcall: a hint must not fail a finished write.
  function signal(topic)
    if signalled[topic] or not is_anybody_waiting() then return end
    signalled[topic] = true
    spend(1)
    if redis.pcall('ZREM', K.WAITED_FOR, topic) == 1 then
      redis.pcall('XADD', signal_stream(topic), 'MAXLEN', K.SIGNALS_KEPT, '*', 'topic', topic)
    end
  end
end

local function signal_inbox(key)
  signal(key)
  signal(K.EVERY_INBOX)
end

local has_given_a_result = false

local function signal_a_result() -- See inbox/waits.py.
  if not has_given_a_result then redis.pcall('XADD', K.LATEST_RESULT, 'MAXLEN', '1', '*', 'topic', 'result') end
  has_given_a_result = true
end
