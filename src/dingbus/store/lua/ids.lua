-- The number and the time in a message's id.

-- Not with a base of 16, for which Lua's integers may be 32 bits wide.
local function number_in(id) return tonumber('0x' .. id) end

local function time_in(id) return math.floor(number_in(id) / 1000) end
