-- Sets fields of a waiting item or a follow-up.
-- ARGV[3]: the sum of the fields to set. ARGV[4]: one entry (lib/incoming.lua).
-- Reply: 'ok', 'absent' or 'closed'.
local PAYLOAD, PRIORITY, READY = 1, 2, 4

local function update(node)
  if require('nodes').inherits(node, 'closed') then return { 'closed', '' } end
  if not node.id then return { 'absent', '' } end
  local given = require('incoming')(node, ARGV[4], 1, require('call').exact_now)
  local old = require('items').pending(node, given.id)
  if not old then return { 'absent', '' } end
  local function sets(field) return ARGV[3] % (2 * field) >= field end
  local revision = require('revision')
  local new = revision.draft(old, given, sets(PAYLOAD))
  revision.move(new, sets(PRIORITY) and given.priority or old.priority, sets(READY) and given.ready or old.ready)
  revision.apply(old, new)
  return { 'ok', '' }
end

return require('run').script({ body = update, once = true, grows = true })
