-- One step of queueing dead letters afresh: the latest of each key, unless the key is live.
-- ARGV[3]: the cursor, '' at first. ARGV[4]: '1' for the whole subtree. ARGV[5]: a key, or '' for all.
-- Reply: 'more' or 'done'; how many were queued, a space, and the next cursor.
local function retry_dead(node)
  local dead, items, now, revived = require('dead'), require('items'), require('call').now, 0
  local cursor = dead.walk(node, ARGV[5], ARGV[3], function(item)
    if item.node ~= node and ARGV[4] ~= '1' then return end
    local running = items.leased(item.node, item.id)
    local is_live = running and not running.revoked or items.pending(item.node, item.id)
    if is_live or dead.latest(item.id).number ~= item.number then return end
    dead.remove(item)
    item.follow_up = running ~= nil
    require('revision').start_afresh(item, now)
    require('waiting').enter(item)
    revived = revived + 1
  end)
  return { cursor and 'more' or 'done', revived .. ' ' .. (cursor or '') }
end

return require('run').script({ body = retry_dead, once = true, upkeep = 'complete' })
