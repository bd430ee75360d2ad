-- Reads the item of a key: the live one, else the latest dead one.
-- ARGV[3]: the key. ARGV[4]: '1' to ask only whether there is a live one.
-- Reply (lib/listing.lua): 'live', 'dead' or 'absent'.
local function get(node)
  local items, listing = require('items'), require('listing')
  if not node.id then return listing.reply('absent', '') end
  local id, status = node.id .. ARGV[3], 'live'
  local item = items.leased(node, id)
  if not item or item.revoked then item = items.pending(node, id) end
  if ARGV[4] == '1' then return listing.reply(item and 'live' or 'absent', '') end
  local record = item and items.read(item.follow_up and '+' .. id or id)
  if not item then status, item, record = 'dead', require('dead').latest(id) end
  if item then listing.add(item, record) end
  return listing.reply(item and status or 'absent', '')
end

return require('run').script({ body = get, upkeep = 'complete' })
