-- What each step of an import starts with. ARGV[1] is the import's token, ARGV[2] the step's number.
-- A step that is sent twice is done once, and an import that another has replaced writes nothing.
-- Each returns 'done', 'more' or 'replaced'.
--without format
--include base

local token, last_step, last_answer = unpack(call('HMGET', K.IMPORT, 'token', 'step', 'answer'))
if token ~= ARGV[1] then return 'replaced' end
if last_step == ARGV[2] then return last_answer end

local function answer(text)
  call('HSET', K.IMPORT, 'step', ARGV[2], 'answer', text)
  return text
end
