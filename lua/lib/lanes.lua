-- Lane numbers. A lane holds the waiting items of one queue, flow and shape; 21 bits of a score name it.
local binary, random, store, tree = require('binary'), require('random'), require('store'), require('tree')

local NUMBERS = 2 ^ 21
-- `add` stops at MOST, which keeps the search for a free number short and leaves room for retries.
local lanes = { MOST = 1500000 }

function lanes.catalog_entry(node, number)
  return 'l' .. node.path .. '.\0' .. number
end

-- Free numbers are drawn, not listed: a list would outlive the lanes.
function lanes.open(node, flow, floor)
  local owner = binary.pack('>I2c0I2c0I2c0', #node.path, node.path, #flow, flow, #floor, floor)
  local lane, number
  repeat
    tree.lane_seed = random.successor(tree.lane_seed)
    lane = tree.lane_seed % NUMBERS
    number = binary.pack('>I3', lane)
  until redis.call('HSETNX', store.state, 'l' .. number, owner) == 1
  tree.lanes = tree.lanes + 1
  store.write('ZADD', store.catalog, '0', lanes.catalog_entry(node, number))
  return lane
end

function lanes.close(node, lane)
  local number = binary.pack('>I3', lane)
  tree.lanes = tree.lanes - 1
  store.write('HDEL', store.state, 'l' .. number)
  store.write('ZREM', store.catalog, lanes.catalog_entry(node, number))
end

-- The lane's path, flow, and the least that any of its items needs.
function lanes.owner(lane)
  return binary.unpack('>I2c0I2c0I2c0', redis.call('HGET', store.state, binary.pack('>c1I3', 'l', lane)))
end

-- The path and the number in a catalog entry.
function lanes.read_entry(entry)
  return entry:sub(2, -6), (binary.unpack('>I3', entry, #entry - 2))
end

return lanes
