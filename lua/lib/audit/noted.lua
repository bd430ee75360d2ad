-- The item in an entry of the inbox (inbox.lua). Raises if there is none.
local binary, incoming = require('binary'), require('incoming')

return function(node, noted)
  local exact_now, position = binary.unpack('>d', noted)
  local item, _, after = incoming(node, noted, position, exact_now)
  assert(after == #noted + 1)
  return item
end
