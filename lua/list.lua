-- Reads a page of the subtree's items.
-- ARGV[3]: 'live', 'ready', 'delayed', 'leased' or 'dead'. ARGV[4]: the cursor, '' at first. ARGV[5]: at most so many.
-- Reply (lib/listing.lua): 'more' and the next cursor, or 'done'.
local state, cursor, most = ARGV[3], ARGV[4], tonumber(ARGV[5])

local function list(node)
  local call, listing, walk = require('call'), require('listing'), require('walk')

  local function visit(item, record)
    local its_state = item.number and 'dead' or item.lease_id and 'leased' or item.ready > call.now and 'delayed'
    if state ~= 'live' and state ~= (its_state or 'ready') then return true end
    if #listing.records >= 2 * most or not listing.has_room(item) then return false end
    listing.add(item, record)
  end

  if state == 'dead' then
    cursor = require('dead').walk(node, '', cursor, visit)
  else
    cursor = walk.items(node, true, cursor == '' and state == 'leased' and walk.FROM_LEASED or cursor, visit)
  end
  return listing.reply(cursor and 'more' or 'done', cursor or '')
end

return require('run').script({ body = list, upkeep = 'complete' })
