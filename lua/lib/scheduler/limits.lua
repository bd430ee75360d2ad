-- What one contender's own limits say of an item. An obstacle is a table:
--   { reason = 'paused' | 'held' | 'too_big' | 'room' | 'rate', at = contender, resource = name, due = time }
local call, contenders, resources = require('call'), require('scheduler.contenders'), require('scheduler.resources')

local limits = {}

local NOTHING = {}

-- Rates are per millisecond. By default a bucket holds one token, or 10 ms of the rate if that is more.
function limits.burst(contender)
  local values = contender.settings
  return values.burst or math.max(1, 10 * values.rate)
end

-- What is spent comes back at the rate that it was spent under, unless the rate has since been raised.
local function refill_rate(contender)
  return math.max(contender.spent_rate, contender.settings.rate)
end

-- The tokens that the bucket lacks to be full.
function limits.spent(contender)
  local refilled = math.max(call.now - contender.spent_at, 0) * refill_rate(contender)
  return math.max(contender.spent - refilled, 0)
end

function limits.spend(contender, cost)
  contender.spent, contender.spent_at = math.max(limits.spent(contender) + cost, 0), call.now
  contender.spent_rate = contender.settings.rate
end

-- When the bucket will hold `tokens`, or be full if it cannot hold so many.
function limits.tokens_due(contender, tokens)
  local lacking = limits.spent(contender) - math.max(limits.burst(contender) - tokens, 0)
  -- The margin keeps a rounding error from costing a millisecond.
  return call.now + math.min(math.max(math.ceil(lacking / refill_rate(contender) - 1e-6), 0), 2 ^ 46)
end

-- Whether the contender is stopped whatever the item.
function limits.stop(contender)
  local paused = contender.settings.paused or contender.node.paused and contenders.is_node(contender)
  if paused then return { reason = 'paused', at = contender } end
  if contender.held_until > call.now then return { reason = 'held', at = contender, due = contender.held_until } end
end

-- The first resource of `need` that passes `max` when `used` and `reserved` are counted too, or nil.
function limits.exceeded(max, need, used, reserved)
  for name, amount in pairs(need) do
    if max[name] and amount > max[name] - (used[name] or 0) - (reserved[name] or 0) then return name end
  end
end

-- Whether the need is past the max of the contender or of an ancestor.
function limits.too_big(contender, need)
  while contender and contender.is_limited do
    local resource = contender.max and limits.exceeded(contender.max, need, NOTHING, NOTHING)
    if resource then return { reason = 'too_big', at = contender, resource = resource } end
    contender = contender.parent
  end
end

-- Whether the item has to wait for room or for tokens here.
function limits.shortage(contender, item)
  local resource = contender.max and limits.exceeded(contender.max, resources.need(item), contender.used, NOTHING)
  if resource then return { reason = 'room', at = contender, resource = resource } end
  local due = contender.settings.rate and limits.tokens_due(contender, resources.cost(item))
  if due and due > call.now then return { reason = 'rate', at = contender, due = due } end
end

return limits
