-- Refuse a store that a newer version wrote, or that an import has not finished.

local format = redis.call('GET', K.FORMAT)
if format and format ~= K.FORMAT_VERSION then
  return redis.error_reply('DINGBUS_FORMAT ' .. format)
end
