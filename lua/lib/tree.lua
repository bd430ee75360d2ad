-- The tree's own record: its format, its counters, and a lower bound on when upkeep is next due.
local binary, call, store = require('binary'), require('call'), require('store')

local FORMAT, NEVER = 1, 2 ^ 53
local RECORD = '>I2BBddddddddd'

-- A tree is plain until something needs the scheduler. `adopting` is the passage from one to the other.
local format, adopting, scheduled, counter, lease_id, due, chores_due, waiters, follow_ups, lanes, lane_seed, last_id
if call.stored_tree and binary.unpack('>I2', call.stored_tree) > FORMAT then return { too_new = true } end
if call.stored_tree then
  format, adopting, scheduled, counter, lease_id, due, chores_due, waiters, follow_ups, lanes, lane_seed, last_id =
    binary.unpack(RECORD, call.stored_tree)
end

local tree = {
  NEVER = NEVER, exists = format ~= nil, adopting = adopting == 1, scheduled = scheduled == 1,
  counter = counter or 0, lease_id = lease_id or 0, due = due or NEVER, chores_due = chores_due or NEVER,
  waiters = waiters or 0, follow_ups = follow_ups or 0, lanes = lanes or 0, lane_seed = lane_seed or 1,
  last_id = last_id or 0,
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
  local record = binary.pack(RECORD, FORMAT, tree.adopting and 1 or 0, tree.scheduled and 1 or 0, tree.counter,
    tree.lease_id, tree.due, tree.chores_due, tree.waiters, tree.follow_ups, tree.lanes, tree.lane_seed, tree.last_id)
  if record ~= call.stored_tree then store.write('HSET', store.state, 'tree', record) end
end

return tree
