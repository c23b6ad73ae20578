-- Declarations, and the rules about who may write to a recipient.
--include base
--export is_polled, recipients, recipient, is_alert, is_mail, allows

local recipients = {}

-- The declaration under a lower-case name, or false.
local function recipient(key)
  local found = recipients[key]
  if found == nil then
    local json = call('HGET', K.RECIPIENTS, key)
    if not json and key == K.POSTMASTER then json = K.BUILT_IN_POSTMASTER end
    spend(json and #json / 128 or 0)
    found = json and cjson.decode(json)
    if found then found.key, found.json = key, json end
    recipients[key] = found
  end
  return found
end

-- Whether it has a poll open over HTTP (inbox/note_polls.lua).
local function is_polled(key)
  return is_recent((call('ZSCORE', K.POLLED, key) or 0) - K.POLLED_MILLIS, K.POLLED_MILLIS)
end

local function is_alert(source) return source:sub(1, #K.ALERT_PREFIX) == K.ALERT_PREFIX end
local function is_mail(source) return source:sub(1, #K.MAIL_PREFIX) == K.MAIL_PREFIX end

-- The patterns between a glob's stars. Each has a fixed length, so finding one after the other
-- never backtracks.
local function pieces_of(glob)
  local pieces = {}
  local escaped = glob:lower():gsub('[^%w*\128-\255]', function(mark)
    return mark == '?' and '.' or '%' .. mark
  end)
  for piece in ('^' .. escaped .. '$'):gmatch('[^*]+') do pieces[#pieces + 1] = piece end
  spend(1 + #glob / 16)
  return pieces
end

local function matches(text, pieces)
  local position = 0
  for _, piece in ipairs(pieces) do
    spend(0.2 + #text * #piece / 1024)
    position = select(2, text:find(piece, position + 1))
    if not position then return false end
  end
  return true
end

local function matches_any(to, text)
  to.globs = to.globs or {}
  for index, glob in ipairs(to.allow) do
    to.globs[index] = to.globs[index] or pieces_of(glob)
    if matches(text, to.globs[index]) then return true end
  end
  return false
end

local function allows(to, source)
  if not to.allow or is_alert(source) then return true end
  source = source:lower()
  local sender = is_mail(source) and source:sub(#K.MAIL_PREFIX + 1)
  return matches_any(to, source) or (sender and matches_any(to, sender))
end
