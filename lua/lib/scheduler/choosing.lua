-- Finds the best item below a node that is ready and allowed. Each shape makes one offer; the best offer either
-- passes every check, or is set aside so that its shape can make another.
local call, contenders = require('call'), require('scheduler.contenders')
local groups, limits, obstacles = require('groups'), require('scheduler.limits'), require('scheduler.obstacles')
local ranking, resources = require('scheduler.ranking'), require('scheduler.resources')

local choosing = {}

local function offer_of(top, shape)
  while top.slots[shape] do
    local contender = top
    while not contender.flow do
      local key = ranking.first(contender, shape)
      if not key then return nil end
      contender = contenders.get(key)
    end
    local slot = contender.slots[shape]
    local item, group, members = ranking.head(contender, slot)
    ranking.flow_of_lane[slot.lane] = contender
    if item.ready <= call.now then
      return { item = item, flow = contender, shape = shape, slot = slot, group = group, members = members }
    end
    -- The clock went back.
    groups.file(group, members[1])
    ranking.settle()
  end
end

-- Of offers that pass through one contender, those that pass through its best child.
local function through_best_child(offers, depth)
  local by_child, priorities, best = {}, {}, nil
  for _, offer in ipairs(offers) do
    local child = offer.flow
    while child.depth > depth do child = child.parent end
    local _, priority = ranking.first(child.parent, offer.shape)
    by_child[child], priorities[child] = by_child[child] or {}, math.max(priorities[child] or priority, priority)
    table.insert(by_child[child], offer)
  end
  for child, priority in pairs(priorities) do
    if not best or ranking.goes_before(child, priority, best, priorities[best]) then best = child end
  end
  call.work = call.work + #offers
  return by_child[best], best
end

local function best_of(by_shape, top)
  local shape, best = next(by_shape)
  if not shape or not next(by_shape, shape) then return best end
  local offers, contender = {}, top
  for _, offer in pairs(by_shape) do offers[#offers + 1] = offer end
  while offers[2] and not contender.flow do offers, contender = through_best_child(offers, contender.depth + 1) end
  best = offers[1]
  for index = 2, #offers do
    if require('scheduler.claims').before(offers[index].item, best.item) then best = offers[index] end
  end
  return best
end

-- An item that is past a bound which its shape's floor is not past would block smaller ones. It moves to a shape
-- of its own kind. Returns whether it did.
local function move_out_of_the_way(offer, resource, bound)
  local _, _, floor = require('lanes').owner(offer.slot.lane)
  if (resources.parse(floor)[resource] or 0) > bound or resource == 'seats' and bound < 1 then return false end
  local item, waiting = offer.item, require('waiting')
  waiting.withdraw(item)
  item.floor = require('scheduler.shapes').raised(floor, resource, bound)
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
    claims.make(at, offer.item, top.key, host and host.name or '', reason == 'rate')
  end
end

-- Acts on an obstacle. Returns 'moved' if the item changed its shape, 'set_aside' if the shape may have another
-- offer, and nil if the shape has nothing for this pop.
local function get_past(offer, obstacle, top, host, candidates)
  local at, resource = obstacle.at, obstacle.resource
  local is_only_host = candidates and #candidates == 1
  if obstacle.reason == 'no_host' then
    return is_only_host and move_out_of_the_way(offer, resource, obstacle.host.capacity[resource] or 0) and 'moved'
  end
  if obstacle.reason == 'too_big' and move_out_of_the_way(offer, resource, at.max[resource]) then return 'moved' end
  claim(offer, obstacle, top, host, is_only_host)
  if obstacle.due then ranking.reconsider_at(at, obstacle.due) end
  if not at or at.depth <= top.depth then return nil end
  ranking.set_aside(at, offer.shape)
  return 'set_aside'
end

local function all_offers(top)
  local offers = {}
  for shape in next, top.slots do offers[shape] = offer_of(top, shape) end
  return offers
end

-- Returns the offer to take, with its `host` among `candidates`. Otherwise nil, and 'again' if the budget ran out,
-- 'blocked' if a limit that others share stopped an item, or 'empty'.
function choosing.best(top, candidates)
  local above = top
  while above and above.is_limited do
    if limits.stop(above) then return nil, 'empty' end
    above = above.parent
  end
  local offers, verdict, set_aside = all_offers(top), 'empty', 0
  while true do
    local offer = best_of(offers, top)
    if not offer then return nil, verdict end
    local obstacle, host = obstacles.find(offer.flow, offer.item, candidates)
    if not obstacle then
      offer.host = host
      return offer
    end
    local outcome = get_past(offer, obstacle, top, host, candidates)
    if not outcome and obstacle.reason ~= 'no_host' and obstacle.reason ~= 'too_big' then verdict = 'blocked' end
    set_aside = set_aside + (outcome and 1 or 0)
    -- Other calls may bring back what is set aside, so each call must get past a good number.
    if call.work >= call.budget and set_aside >= (outcome == 'moved' and 1 or 20) then return nil, 'again' end
    if outcome == 'moved' then
      offers = all_offers(top)
    else
      offers[offer.shape] = outcome and offer_of(top, offer.shape) or nil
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
