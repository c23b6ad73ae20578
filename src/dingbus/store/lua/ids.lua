-- The number and the time in a message's id.

-- In two halves, because Lua's strtoul may be 32 bits wide.
local function number_in(id)
  return tonumber(id:sub(1, 7), 16) * 0x1000000 + tonumber(id:sub(8), 16)
end

local function time_in(id) return math.floor(number_in(id) / 1000) end
