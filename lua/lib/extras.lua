-- The fields that most items lack. -1 and '' mean "not given", so that a merge can tell.
-- A payload too large to keep in the record has its `size` here, and the record holds the name of its field.
local binary, store, tree = require('binary'), require('store'), require('tree')

local extras = {}

local RECORD = '>ddi4ddi4I4BI2c0I2c0I2c0I2c0'
local GIVEN_NUMBERS = { 'ttl', 'expires', 'seats', 'cost', 'cooldown', 'cooldown_seats' }
local GIVEN_TEXTS = { 'flow', 'resources', 'trace' }

function extras.decode(record, position)
  local ttl, expires, seats, cost, cooldown, cooldown_seats, size, expiries, flow, resources, trace, last_error, rest =
    binary.unpack(RECORD, record, position)
  return {
    ttl = ttl, expires = expires, seats = seats, cost = cost, cooldown = cooldown, cooldown_seats = cooldown_seats,
    size = size, expiries = expiries, flow = flow, resources = resources, trace = trace, error = last_error,
  }, rest
end

function extras.encode(fields)
  return binary.pack(RECORD, fields.ttl, fields.expires, fields.seats, fields.cost, fields.cooldown,
    fields.cooldown_seats, fields.size, fields.expiries, #fields.flow, fields.flow, #fields.resources,
    fields.resources, #fields.trace, fields.trace, #fields.error, fields.error)
end

extras.NONE = {
  ttl = -1, expires = -1, seats = -1, cost = -1, cooldown = -1, cooldown_seats = -1, size = 0, expiries = 0,
  flow = '', resources = '', trace = '', error = '',
}

-- New extras: those of `base`, with what `given` gives.
function extras.merge(base, given)
  local merged = {}
  for name, value in pairs(base or extras.NONE) do merged[name] = value end
  given = given or extras.NONE
  for _, name in ipairs(GIVEN_NUMBERS) do
    if given[name] >= 0 then merged[name] = given[name] end
  end
  for _, name in ipairs(GIVEN_TEXTS) do
    if given[name] ~= '' then merged[name] = given[name] end
  end
  return merged
end

-- The item's extras, made if it has none, to be written to.
function extras.of(item)
  item.extras = item.extras or extras.merge()
  return item.extras
end

-- Stores a large payload that came with the call apart from its record.
function extras.store_payload(item)
  tree.counter = tree.counter + 1
  local field = binary.pack('>c1I7', '#', tree.counter)
  store.run('HSET', store.items, field, item.large_payload)
  item.payload, item.large_payload = field, nil
end

-- Removes the item's payload, if it is stored apart.
function extras.discard_payload(item)
  if item.extras and item.extras.size > 0 then store.write('HDEL', store.items, item.payload) end
end

return extras
