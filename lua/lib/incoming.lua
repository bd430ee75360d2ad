-- Reads the entries that `add` and `update` are sent (ARGV[3], after one byte; large payloads follow from ARGV[4]).
local binary, call = require('binary'), require('call')

local entries, position, next_payload, now = ARGV[3], 2, 4, call.now

-- The next entry as an item, and the byte that says what to do with it; nil after the last.
return function(node)
  if position > #entries then return nil end
  local action, is_moment, priority, when, key, packed_extras, payload
  action, is_moment, priority, when, key, packed_extras, payload, position =
    binary.unpack('>BBi4dI2c0I2c0I2c0', entries, position)
  local ready = now
  if when > 0 then ready = math.max(now, math.ceil(is_moment == 1 and when or call.exact_now + when)) end
  local item = {
    node = node, id = node.id .. key, lane = 0, priority = priority, ready = ready, counter = false, attempts = 0,
    delayed = false, extras = false, payload = payload, follow_up = false,
  }
  if packed_extras ~= '' then
    local extras = require('extras').decode(packed_extras, 1)
    if extras.ttl >= 0 then extras.expires = math.ceil(call.exact_now + extras.ttl) end
    if extras.size > 0 then item.large_payload, next_payload = ARGV[next_payload], next_payload + 1 end
    item.extras = extras
  end
  return item, action
end
