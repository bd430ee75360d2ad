-- Reads the item that a pop with no host would get.
-- Reply (lib/listing.lua): 'ok' with one item or none, or 'again'.
local function best_item(node)
  if require('tree').scheduled then
    require('call').looking = true
    local offer, verdict = require('scheduler.choosing').best(require('scheduler.contenders').get(node.path))
    return offer and offer.item, verdict
  end
  local groups = require('groups')
  local group = node.id and not require('nodes').inherits(node, 'paused') and groups.first(node, node.lane)
  local item = group and require('items').pending(node, groups.heads(group, '1')[1]:sub(groups.ID_POSITION))
  return item and item.ready <= require('call').now and item
end

local function peek(node)
  require('run').settle()
  local listing = require('listing')
  local item, verdict = best_item(node)
  if item then listing.add(item, require('items').read(item.id)) end
  return listing.reply(verdict == 'again' and 'again' or 'ok', '')
end

return require('run').script({
  body = peek, upkeep = 'complete', schedules = function(node) return node.children > 0 end,
})
