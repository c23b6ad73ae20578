#!lua flags=no-writes
-- About how many bytes each recipient's messages take, from a sample of each folder.
--
-- ARGV: recipients. Returns a number for each. It may stop early.
--include folders
--include message

local SAMPLED, BYTES_OF_A_RECORD = 32, 300

local function weight_of(key)
  local weight = 0
  for _, folder in ipairs({'scheduled', 'held', 'unread', 'read', 'archived', 'gone'}) do
    local count = call('ZCARD', folder_key(folder, key))
    local sample = count > 0 and call('ZRANDMEMBER', folder_key(folder, key), SAMPLED) or {}
    for _, member in ipairs(sample) do
      local m = look_up(member:sub(-K.ID_LENGTH))
      local size = BYTES_OF_A_RECORD + #m.content + m.size + (m.marks.result and m.marks.result.size or 0)
      weight = weight + size * count / #sample
    end
  end
  return weight
end

local weights = {}
for index, key in ipairs(ARGV) do
  local is_read, weight = pcall(weight_of, key)
  weights[index] = is_read and weight or 0
  if not has_budget() then break end
end
return weights
