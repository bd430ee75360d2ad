-- A shape gathers items that need about the same, because what fits depends on who asks. It is named by its floor:
-- the least that any of its items needs. Floors are exact until a tree has many, and then ever coarser.
local resources = require('scheduler.resources')

local shapes = {}

local PLAIN_FLOOR = 'seats=1'
local names = { [PLAIN_FLOOR] = '' }

local function power_of_two_below(amount)
  local _, exponent = math.frexp(amount)
  return 2 ^ (exponent - 1)
end

local COARSENINGS = {
  { until_shapes = 24, round = function(amount) return amount end },
  { until_shapes = 40, round = power_of_two_below },
  { until_shapes = 56, round = function() return 1 end },
}

function shapes.name(floor)
  names[floor] = names[floor] or redis.sha1hex(floor):sub(1, 12)
  return names[floor]
end

-- The floor for an item, given the shapes that the tree's root has now.
function shapes.floor(item, root)
  local need, exact = resources.need(item)
  if exact == PLAIN_FLOOR or root.slots[shapes.name(exact)] then return exact end
  for _, coarsening in ipairs(COARSENINGS) do
    local rounded = {}
    for name, amount in pairs(need) do rounded[name] = coarsening.round(amount) end
    local floor = resources.text(rounded)
    if root.shapes < coarsening.until_shapes or root.slots[shapes.name(floor)] then return floor end
  end
  return PLAIN_FLOOR
end

-- `floor`, raised on one resource to just past a bound.
function shapes.raised(floor, resource, bound)
  local amounts = resources.read(floor)
  amounts[resource], amounts.seats = bound + 1, resource == 'seats' and bound + 1 or amounts.seats or 1
  return resources.text(amounts)
end

return shapes
