-- Amounts of named resources. As text they are 'cpu=2000,gpu=1000', in whole units.
local extras = require('extras')

local resources = {}

local parsed, needs = {}, {}

-- A table of its own, for the caller to change.
function resources.read(text)
  local amounts = {}
  for name, amount in text:gmatch('([^=,]+)=(%d+)') do amounts[name] = tonumber(amount) end
  return amounts
end

-- A shared table, not to be changed.
function resources.parse(text)
  parsed[text] = parsed[text] or resources.read(text)
  return parsed[text]
end

function resources.text(amounts)
  local parts = {}
  for name, amount in pairs(amounts) do parts[#parts + 1] = string.format('%s=%.0f', name, amount) end
  if parts[2] then table.sort(parts) end
  return table.concat(parts, ',')
end

-- Adds `amounts` to `total`, or with a `sign` of -1 takes them away.
function resources.add(total, amounts, sign)
  for name, amount in pairs(amounts) do
    local sum = (total[name] or 0) + sign * amount
    total[name] = sum > 0 and sum or nil
  end
end

function resources.seats(item)
  return item.extras and item.extras.seats > 0 and item.extras.seats or 1
end

function resources.cost(item)
  return item.extras and item.extras.cost >= 0 and item.extras.cost or 1
end

-- What a lease on the item holds, as a shared table and as text.
function resources.need(item)
  local fields = item.extras or extras.NONE
  local seats = math.max(fields.seats, fields.cooldown_seats, 1)
  if not needs[fields.resources] then needs[fields.resources] = {} end
  local by_seats = needs[fields.resources]
  if not by_seats[seats] then
    local amounts = resources.read(fields.resources)
    amounts.seats = seats
    by_seats[seats] = { amounts, resources.text(amounts) }
  end
  return by_seats[seats][1], by_seats[seats][2]
end

return resources
