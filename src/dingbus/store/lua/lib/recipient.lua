-- Declarations, and the rules about who may write to a recipient.
--include base

local recipients = {}

-- The declaration under a lower-case name, or false.
local function recipient(key)
  local found = recipients[key]
  if found == nil then
    local json = call('HGET', K.RECIPIENTS, key)
    if not json and key == 'postmaster' then
      json = '{"name": "postmaster", "status": "active"}'
    end
    found = json and cjson.decode(json)
    if found then found.key, found.json = key, json end
    recipients[key] = found
  end
  return found
end

local function is_alert(source) return source:sub(1, 8) == 'dingbus:' end
local function is_mail(source) return source:sub(1, 5) == 'mail:' end

local GLOB = {['*'] = '.*', ['?'] = '.'}

local function allows(to, source)
  if not to.allow or is_alert(source) then return true end
  source = source:lower()
  local sender = is_mail(source) and source:sub(6)
  for _, glob in ipairs(to.allow) do
    local pattern = glob:lower():gsub('%p', function(mark) return GLOB[mark] or '%' .. mark end)
    pattern = '^' .. pattern .. '$'
    if source:find(pattern) or (sender and sender:find(pattern)) then return true end
  end
  return false
end
