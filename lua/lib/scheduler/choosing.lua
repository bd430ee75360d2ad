-- Finds the best item below a node that is ready and allowed. The best offer either passes every check, or is set
-- aside so that another can come up, or shows that its whole shape has nothing for this pop.
local call, contenders = require('call'), require('scheduler.contenders')
local groups, limits, obstacles = require('groups'), require('scheduler.limits'), require('scheduler.obstacles')
local ranking, resources = require('scheduler.ranking'), require('scheduler.resources')

local choosing = {}

-- The best child among the firsts of `shapes`, and those of the shapes in which it competes.
local function best_child(parent, shapes)
  local best, best_priority
  for index = 1, #shapes do
    local key, priority = ranking.first(parent, shapes[index])
    local child = key and contenders.get(key)
    if child and child == best then
      best_priority = math.max(priority, best_priority)
    elseif child and (not best or ranking.goes_before(child, priority, best, best_priority)) then
      best, best_priority = child, priority
    end
  end
  call.work = call.work + #shapes
  if not (best and shapes[2]) then return best, shapes end
  local its_shapes = {}
  for _, shape in ipairs(shapes) do
    if best.slots[shape] and best.slots[shape].rank ~= '' then its_shapes[#its_shapes + 1] = shape end
  end
  return best, its_shapes
end

-- The first among the heads of a flow's lanes. `heads` keeps those that were read.
local function best_head(flow, shapes, heads)
  local best
  for _, shape in ipairs(shapes) do
    local slot = flow.slots[shape]
    if not best or slot.priority >= best.item.priority then
      if not heads[slot] then
        local item, group, members = ranking.head(flow, slot)
        heads[slot] = { item = item, flow = flow, shape = shape, slot = slot, group = group, members = members }
        ranking.flow_of_lane[slot.lane] = flow
      end
      if not best or require('scheduler.claims').before(heads[slot].item, best.item) then best = heads[slot] end
    end
  end
  return best
end

-- Walks down from best child to best child, heeding all shapes but those `passed`.
local function best_offer(top, passed, heads)
  local contender, shapes = top, {}
  for shape in pairs(top.slots) do
    if not passed[shape] then shapes[#shapes + 1] = shape end
  end
  while contender and not contender.flow do contender, shapes = best_child(contender, shapes) end
  local offer = contender and best_head(contender, shapes, heads)
  if not offer or offer.item.ready <= call.now then return offer end
  -- The clock went back.
  groups.file(offer.group, offer.members[1])
  ranking.settle()
  return best_offer(top, passed, {})
end

-- An item that is past a bound which its shape's floor is not past would block smaller ones. It moves to a shape
-- of its own kind. Returns whether it did.
local function move_out_of_the_way(offer, resource, bound, host)
  local _, _, floor = require('lanes').owner(offer.slot.lane)
  local least, root = resources.parse(floor), contenders.get(call.path:match('^[^.]*'))
  if (least[resource] or 0) > bound or resource == 'seats' and bound < 1 then return false end
  if host and require('scheduler.hosts').exceeded(host, least) then return false end
  local item, waiting = offer.item, require('waiting')
  waiting.withdraw(item)
  item.floor = require('scheduler.shapes').raised(item, floor, resource, bound, root)
  waiting.enter(item)
  groups.settle()
  ranking.settle()
  return true
end

local function claim_host(offer, top, host)
  local claims, slot = require('scheduler.claims'), offer.slot
  local other = slot.host ~= host.name and require('scheduler.hosts').get(slot.host)
  local its_claim = other and claims.of(other)
  if its_claim and its_claim.item.id == offer.item.id then return end
  claims.make(host, offer.item, top.key, host.name, false)
  slot.host = host.name
  contenders.mark_changed(offer.flow)
end

local function claim(offer, obstacle, top, host, is_only_host)
  local claims, at, reason = require('scheduler.claims'), obstacle.at, obstacle.reason
  local passed = offer.flow
  while passed and passed ~= at do
    if passed.settings.rate then claims.give_up_tokens(passed, offer.item) end
    passed = passed.parent
  end
  if reason == 'host_room' and is_only_host then return claim_host(offer, top, obstacle.host) end
  -- In a flow with one lane, nothing can overtake the head.
  if (reason == 'room' or reason == 'rate') and not (at.flow and at.shapes == 1) then
    claims.make(at, offer.item, top.key, host and host.name or '', reason == 'rate' and obstacle.due)
  end
end

-- Acts on an obstacle. Returns 'moved' if the item changed its shape, 'set_aside' if the shape may have another
-- offer, and nil if the shape has nothing for this pop.
local function get_past(offer, obstacle, top, host, candidates)
  local at, resource = obstacle.at, obstacle.resource
  local is_only_host = candidates and #candidates == 1
  if obstacle.reason == 'no_host' then
    local small = obstacle.host
    return is_only_host and move_out_of_the_way(offer, resource, small.capacity[resource] or 0, small) and 'moved'
  end
  if obstacle.reason == 'too_big' and move_out_of_the_way(offer, resource, at.max[resource]) then return 'moved' end
  claim(offer, obstacle, top, host, is_only_host)
  if obstacle.due then ranking.reconsider_at(at, obstacle.due) end
  if not at or at.depth <= top.depth then return nil end
  ranking.set_aside(at, offer.shape)
  return 'set_aside'
end

-- Whether this pop could take the item now.
local function could_take(item, top, candidates)
  local flow = contenders.of_item(item)
  local above = flow
  while above.depth > top.depth do above = above.parent end
  return above == top and not obstacles.find(flow, item, candidates)
end

-- A claimant that could start, and that the walk has put behind the offer all the same, no longer ranks before it.
-- Were its claim honoured, each would wait for the other.
local function obstacle_of(offer, top, candidates)
  local obstacle, host = obstacles.find(offer.flow, offer.item, candidates)
  local claimant = obstacle and obstacle.claim and obstacle.claim.item
  if not (claimant and could_take(claimant, top, candidates)) then return obstacle, host end
  require('scheduler.claims').clear(obstacle.at or obstacle.host)
  return obstacle_of(offer, top, candidates)
end

-- Returns the offer to take, with its `host` among `candidates`. Otherwise nil, and 'again' if the budget ran out,
-- or 'empty'. The nodes, from `top` up, whose limits stopped an item are left in `top.blockers`.
function choosing.best(top, candidates)
  local above = top
  while above and above.is_limited do
    if limits.stop(above) then return nil, 'empty' end
    above = above.parent
  end
  local passed, heads, set_aside = {}, {}, 0
  while true do
    local offer = best_offer(top, passed, heads)
    if not offer then return nil, 'empty' end
    local obstacle, host = obstacle_of(offer, top, candidates)
    if not obstacle then
      offer.host = host
      return offer
    end
    local outcome = get_past(offer, obstacle, top, host, candidates)
    if not outcome and obstacle.at and obstacle.reason ~= 'too_big' then
      top.blockers = top.blockers or {}
      top.blockers[obstacle.at] = true
    end
    set_aside = set_aside + (outcome and 1 or 0)
    -- Other calls may bring back what is set aside, so each call must get past a good number.
    if call.work >= call.budget and set_aside >= (outcome == 'moved' and 1 or 20) then return nil, 'again' end
    if outcome == 'moved' then
      passed, heads = {}, {}
    elseif not outcome then
      passed[offer.shape] = true
    end
  end
end

-- Notes that a worker with no host is asking at this node, which keeps its claims alive.
function choosing.note_asking(top)
  if top.id > 0 and call.now >= top.asked_at + 500 then
    top.asked_at = call.now
    contenders.mark_changed(top)
  end
end

return choosing
