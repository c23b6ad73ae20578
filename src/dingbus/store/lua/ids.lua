-- A message's id is a time in microseconds, in hexadecimal.

local function id_at(micros) return string.format('%013x', micros) end

-- Not read with a base of 16, for which Lua's integers may be 32 bits wide.
local function time_in(id) return math.floor(tonumber('0x' .. id) / 1000) end
