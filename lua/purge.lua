-- One step of removing waiting items and follow-ups.
-- ARGV[3]: the cursor, '' at first. ARGV[4]: '1' for the whole subtree. ARGV[5]: '1' to revoke leases too.
-- Reply: 'more' or 'done'; how many went, a space, and the next cursor.
local function purge(node)
  local removed = 0
  local cursor = require('walk').items(node, ARGV[4] == '1', ARGV[3], function(item)
    if not item.lease_id then
      require('waiting').withdraw(item)
      require('extras').discard_payload(item)
      removed = removed + 1
    elseif ARGV[5] == '1' then
      require('items').revoke(item.id)
    end
  end)
  return { cursor and 'more' or 'done', removed .. ' ' .. (cursor or '') }
end

return require('run').script({ body = purge, once = true })
