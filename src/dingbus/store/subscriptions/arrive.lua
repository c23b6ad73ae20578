-- Remember which version of the subscriptions each event met when it first came.
--
-- ARGV: for how many seconds; how many gate keys each event has; then for each event its hash,
--       the version that this ingress remembers for it ('' for none), and those gate keys.
-- Returns the time, the current version, and each event's.
--
-- There is no `#!lua` line: with one, a full Redis would not answer.
--include subscriptions/changes

local seconds, receipts, version = ARGV[1], tonumber(ARGV[2]), current_version()

-- A receipt outlasts this memory. It begins with its message's id, which is a time as a version is.
local function first_version(index)
  local first = tonumber(ARGV[index + 1]) or version
  for offset = 1, receipts do
    local receipt = call('GET', ARGV[index + 1 + offset])
    if receipt then first = math.min(first, tonumber('0x' .. receipt:sub(1, K.ID_LENGTH))) end
  end
  return first
end

local reply = {now, version}
for index = 3, #ARGV, 2 + receipts do
  local key = K.ARRIVAL .. ARGV[index]
  local first = tonumber(call('GET', key))
  if not first then
    first = first_version(index)
    redis.pcall('SET', key, string.format('%d', first), 'EX', seconds)
  end
  reply[#reply + 1] = first
end
return reply
