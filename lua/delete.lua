-- Deletes a key's waiting item or follow-up, and revokes its lease.
-- ARGV[3]: the key. Reply: 'ok' or 'absent'.
local function delete(node)
  if not node.id then return { 'absent', '' } end
  local items, id = require('items'), node.id .. ARGV[3]
  local pending, running = items.pending(node, id), items.leased(node, id)
  if pending then
    require('waiting').withdraw(pending)
    require('extras').discard_payload(pending)
  end
  running = running and not running.revoked
  if running then items.revoke(id) end
  return { (pending or running) and 'ok' or 'absent', '' }
end

return require('run').script({ body = delete, once = true, upkeep = 'complete' })
