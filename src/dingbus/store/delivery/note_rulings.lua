#!lua flags=allow-oom
-- Note how long wake policies have made DINGs wait while no worker or hook was there to ask them.
--
-- ARGV: {recipient: ruling} as JSON.
--include delivery/rulings
--include guard

local function take_ruling(key, ruling)
  local to = recipient(key)
  note_ruling(to, ruling)
  save_wake_state(to)
  call('ZADD', K.WATCH, 0, key)
end

for key, ruling in pairs(cjson.decode(ARGV[1])) do guarded(key, take_ruling, key, ruling) end
