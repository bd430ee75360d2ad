-- One step of removing dead letters.
-- ARGV[3]: the cursor, '' at first. ARGV[4]: '1' for the whole subtree. ARGV[5]: a key, or '' for all.
-- Reply: 'more' or 'done'; how many went, a space, and the next cursor.
local function purge_dead(node)
  local dead, removed = require('dead'), 0
  local cursor = dead.walk(node, ARGV[5], ARGV[3], function(item)
    if item.node ~= node and ARGV[4] ~= '1' then return end
    dead.remove(item)
    require('extras').discard_payload(item)
    removed = removed + 1
  end)
  return { cursor and 'more' or 'done', removed .. ' ' .. (cursor or '') }
end

return require('run').script({ body = purge_dead, once = true, upkeep = 'complete' })
