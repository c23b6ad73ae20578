-- Refuse a store in another format, or one that an import or a migration has not finished.

-- Only declaring records the format, and postmaster takes messages without that.
local format = redis.call('GET', K.FORMAT) or (redis.call('EXISTS', K.FORMAT_1_MESSAGES) == 1 and '1')
if format and format ~= K.FORMAT_VERSION then
  return redis.error_reply('DINGBUS_FORMAT ' .. format)
end
