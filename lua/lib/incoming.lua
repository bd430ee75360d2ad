-- Reads the entries that `add` and `update` are sent. Their large payloads are the arguments from ARGV[5] on.
local binary = require('binary')

local next_payload = 5

-- The entry at `position` as an item added at `exact_now`; the byte that says what to do with it; the next position.
return function(node, entries, position, exact_now)
  local action, is_moment, priority, when, key, packed_extras, payload
  action, is_moment, priority, when, key, packed_extras, payload, position =
    binary.unpack('>BBi4dI2c0I2c0I2c0', entries, position)
  local ready = exact_now - exact_now % 1
  if when > 0 then ready = math.max(ready, math.ceil(is_moment == 1 and when or exact_now + when)) end
  local item = {
    node = node, id = node.id .. key, lane = 0, priority = priority, ready = ready, counter = false, attempts = 0,
    delayed = false, extras = false, payload = payload, follow_up = false,
  }
  if packed_extras ~= '' then
    local extras = require('extras').decode(packed_extras, 1)
    if extras.ttl >= 0 then extras.expires = math.ceil(exact_now + extras.ttl) end
    if extras.size > 0 then item.large_payload, next_payload = ARGV[next_payload], next_payload + 1 end
    item.extras = extras
  end
  return item, action, position
end
