-- Flows come with their first item and go some time after their last, and so do the contenders above them.
local call, contenders, limits = require('call'), require('scheduler.contenders'), require('scheduler.limits')
local ranking, resources, tree = require('scheduler.ranking'), require('scheduler.resources'), require('tree')

local flows = {}

-- An only child is ranked without a share, so it needs a new rank when a sibling comes.
local function touch_only_child(parent)
  for shape in pairs(parent.slots) do
    local key = ranking.first(parent, shape)
    if key then ranking.touch(contenders.get(key)) end
  end
end

function flows.create(contender)
  if contender.id > 0 then return end
  local parent = contender.parent
  if parent then
    flows.create(parent)
    if parent.children == 1 then touch_only_child(parent) end
  end
  contenders.create(contender)
end

-- Gives the contender and its ancestors a slot for the shape.
local function add_slot(contender, shape, lane)
  contender.slots[shape] = { lane = lane, count = 0, priority = false, rank = '', host = '' }
  contender.shapes = contender.shapes + 1
  local parent = contender.parent
  if not parent then return end
  if not parent.slots[shape] then add_slot(parent, shape, 0) end
  parent.slots[shape].count = parent.slots[shape].count + 1
end

local function root_of(contender)
  while contender.parent do contender = contender.parent end
  return contender
end

-- Counts `count` waiting items of a shape into a flow. Returns their lane.
function flows.count_in(flow, shape, floor, count, seats)
  flows.create(flow)
  if not flow.slots[shape] then
    local is_default = flow.flow == '' and shape == ''
    add_slot(flow, shape, is_default and flow.node.lane or require('lanes').open(flow.node, flow.flow, floor))
    call.work = call.work + 25
  end
  local slot = flow.slots[shape]
  slot.count, flow.waiting, flow.waiting_seats = slot.count + count, flow.waiting + count, flow.waiting_seats + seats
  ranking.flow_of_lane[slot.lane] = flow
  ranking.touch(flow)
  return slot.lane
end

function flows.enter(item)
  local flow, shapes = contenders.of_item(item), require('scheduler.shapes')
  local floor = item.floor or shapes.floor(item, root_of(flow))
  call.work = call.work + 4
  return flows.count_in(flow, shapes.name(floor), floor, 1, resources.seats(item))
end

function flows.leave(item)
  local flow = contenders.of_item(item)
  for _, slot in pairs(flow.slots) do
    if slot.lane == item.lane then slot.count = slot.count - 1 end
  end
  flow.waiting, flow.waiting_seats = flow.waiting - 1, flow.waiting_seats - resources.seats(item)
  ranking.flow_of_lane[item.lane] = flow
  if tree.waiters > 0 then ranking.free_claims(flow) end
  ranking.touch(flow)
end

-- Why the item may not wait, as a status and a detail, or nil. `old` is the item that it would replace.
function flows.refusal(item, old)
  local flow = contenders.of_item(item)
  local need = flow.is_limited and resources.need(item)
  local obstacle = limits.too_big(flow, need)
  if obstacle then
    local at, name = obstacle.at, obstacle.resource
    return 'too_big', string.format('%s %.0f %.0f %s', name, need[name], at.max[name], at.flow and '' or at.node.path)
  end
  local most = flow.settings.max_waiting
  local stays = old and contenders.of_item(old) == flow
  if most and flow.waiting >= most and not stays then return 'flow_full', tostring(most) end
  if flow.waiting == 0 and tree.lanes >= require('lanes').MOST then return 'too_many_flows', '' end
end

-- A chore. Returns when to look again, if the contender still owes tokens or time.
function flows.remove_if_unused(key)
  local contender = contenders.get(key)
  local is_used = contender.children + contender.running + contender.shapes > 0 or contender.used.seats
  if contender.id == 0 or not contender.parent or is_used then return nil end
  local refilled = contender.settings.rate and limits.tokens_due(contender, math.huge) or 0
  if math.max(refilled, contender.held_until) > call.now then return math.max(refilled, contender.held_until) end
  if contenders.is_node(contender) then require('scheduler.blocked').forget(contender) end
  contenders.remove(contender)
  call.work = call.work + 5
  local parent = contender.parent
  if parent.children == 0 and parent.parent then tree.set_chore('e' .. parent.key, call.now) end
end

return flows
