-- Sets fields of a waiting item or a follow-up.
-- ARGV[3]: one entry (lib/incoming.lua), whose action is the sum of the fields to set.
-- Reply: 'ok', 'absent' or 'closed'.
local PAYLOAD, PRIORITY, READY = 1, 2, 4

local function update(node)
  if require('nodes').inherits(node, 'closed') then return { 'closed', '' } end
  if not node.id then return { 'absent', '' } end
  local given, fields = require('incoming')(node)
  local old = require('items').pending(node, given.id)
  if not old then return { 'absent', '' } end
  local function sets(field) return fields % (2 * field) >= field end
  local revision = require('revision')
  local new = revision.draft(old, given, sets(PAYLOAD))
  revision.move(new, sets(PRIORITY) and given.priority or old.priority, sets(READY) and given.ready or old.ready)
  revision.apply(old, new)
  return { 'ok', '' }
end

return require('run').script({ body = update, once = true, grows = true })
