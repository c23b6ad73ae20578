-- Which expectations are to be judged now.
--include base
--export is_an_expectation_due, LATEST_LOOK

-- A time that is further off than the longest gap is from before the clock was set back.
local LATEST_LOOK = now + K.LONGEST_GAP_BETWEEN_LOOKS

-- It also holds if the agenda has lost one.
local function is_an_expectation_due()
  local declared = call('HLEN', K.EXPECTATIONS)
  return declared > 0 and call('ZCOUNT', K.EXPECTATIONS_DUE, '(' .. now, LATEST_LOOK) < declared
end
