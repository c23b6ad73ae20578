#!lua
-- Write what needs no index: declarations, receipts and the like.
--
-- ARGV after the token and the step: for each command, how many words it has, then the words.
--include backup/import_step

local index = 3
while index <= #ARGV do
  local last = index + ARGV[index]
  call(unpack(ARGV, index + 1, last))
  index = last + 1
end
return answer('done')
