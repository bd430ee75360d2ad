-- The tree's own record: its format, its counters, and a lower bound on when upkeep is next due.
local binary, call, store = require('binary'), require('call'), require('store')

local FORMAT, NEVER = call.FORMAT, 2 ^ 53
local RECORD = '>I2BBBddddddddd'

local stored = call.stored_tree or binary.pack(RECORD, FORMAT, 0, 0, 0, 0, 0, NEVER, NEVER, 0, 0, 0, 1, 0)
local format = binary.unpack('>I2', stored)
-- A newer record may have any layout.
if format > FORMAT then stored = string.rep('\0', 128) end
local _, adopting, scheduled, repairing, counter, lease_id, due, chores_due, waiters, follow_ups, lanes, lane_seed,
  last_id = binary.unpack(RECORD, stored)

-- A tree is plain until something needs the scheduler. `adopting` is the passage from one to the other.
local tree = {
  NEVER = NEVER, exists = call.stored_tree and true, too_new = format > FORMAT, adopting = adopting == 1,
  scheduled = scheduled == 1, repairing = repairing == 1, counter = counter, lease_id = lease_id, due = due,
  chores_due = chores_due, waiters = waiters, follow_ups = follow_ups, lanes = lanes, lane_seed = lane_seed,
  last_id = last_id,
}

-- Sets a timer. All due timers fire before a pop hands anything out.
function tree.set_timer(name, at)
  store.write('ZADD', store.timers, at, name)
  if at < tree.due then tree.due = at end
end

-- Sets a chore: housekeeping that no pop has to wait for.
function tree.set_chore(name, at)
  store.write('ZADD', store.chores, at, name)
  if at < tree.chores_due then tree.chores_due = at end
end

function tree.save()
  local record = binary.pack(RECORD, FORMAT, tree.adopting and 1 or 0, tree.scheduled and 1 or 0,
    tree.repairing and 1 or 0, tree.counter, tree.lease_id, tree.due, tree.chores_due, tree.waiters, tree.follow_ups,
    tree.lanes, tree.lane_seed, tree.last_id)
  if record ~= call.stored_tree then store.write('HSET', store.state, 'tree', record) end
end

return tree
