-- The scheduler's tree. A contender is a node, a node's own items taken together, or a flow among those:
--   node (key: path) > child nodes and own (path \1) > flows (path \0 name)
-- Each has one slot for every shape that waits below it. A flow's slot is a lane.
local binary, call, nodes = require('binary'), require('call'), require('nodes')
local resources, settings = require('scheduler.resources'), require('settings')
local store, subtree, tree = require('store'), require('subtree'), require('tree')

local contenders = {}

-- The record is followed by the amounts in use other than seats, and then by the slots.
local RECORD, AMOUNT, SLOT = '>ddddddddddddddddBc0Bc0I4c0I2', '>Bc0d', '>Bc0I3ddBc0Bc0'
local BLANK = string.rep('\0', 136)
local NO_PRIORITY = 2 ^ 32
local pack, unpack_record = binary.pack, binary.unpack
local loaded, changed = {}, {}

local function decode(key, record)
  local id, children, running, seats, waiting, waiting_seats, estimate, spent, spent_at, spent_rate, held_until,
    newest_time, quantum, asked_at, listed, weight, times, clocks, claim, amounts, position =
    unpack_record(RECORD, record)
  local used, slots, shapes = { seats = seats > 0 and seats or nil }, {}, 0
  for _ = 1, amounts do
    local name, amount
    name, amount, position = unpack_record(AMOUNT, record, position)
    used[name] = amount
  end
  while position <= #record do
    local shape, lane, count, priority, rank, host
    shape, lane, count, priority, rank, host, position = unpack_record(SLOT, record, position)
    slots[shape], shapes =
      { lane = lane, count = count, priority = priority ~= NO_PRIORITY and priority, rank = rank, host = host },
      shapes + 1
  end
  call.work = call.work + 4 + 3 * shapes
  -- `get` adds node, parent, depth, flow, settings, max, fair and is_limited; none of those is stored.
  return {
    key = key, id = id, children = children, running = running, used = used, waiting = waiting,
    waiting_seats = waiting_seats, estimate = estimate, spent = spent, spent_at = spent_at, spent_rate = spent_rate,
    held_until = held_until, newest_time = newest_time, quantum = quantum, asked_at = asked_at, listed = listed,
    weight = weight, times = times, clocks = clocks, claim = claim, slots = slots, shapes = shapes,
  }
end

local function encode(contender)
  local amounts, rest = 0, ''
  for name, amount in next, contender.used do
    if name ~= 'seats' then amounts, rest = amounts + 1, rest .. pack(AMOUNT, #name, name, amount) end
  end
  for shape, slot in next, contender.slots do
    rest = rest .. pack(SLOT, #shape, shape, slot.lane, slot.count, slot.priority or NO_PRIORITY, #slot.rank, slot.rank,
      #slot.host, slot.host)
  end
  local times, clocks, claim = contender.times, contender.clocks, contender.claim
  return pack(RECORD .. 'c0', contender.id, contender.children, contender.running, contender.used.seats or 0,
    contender.waiting, contender.waiting_seats, contender.estimate, contender.spent, contender.spent_at,
    contender.spent_rate, contender.held_until, contender.newest_time, contender.quantum, contender.asked_at,
    contender.listed, contender.weight, #times, times, #clocks, clocks, #claim, claim, amounts, rest)
end

local NO_SETTINGS = {}

-- The contender with this key. If there is none, an empty one whose `id` is 0.
function contenders.get(key)
  local contender = loaded[key]
  if contender then return contender end
  -- Records are written only by `save`, so no gathered write can concern this one.
  contender = decode(key, redis.call('HGET', store.state, 'e' .. key) or BLANK)
  local path, mark, flow = key:match('^([^%z\1]*)(.?)(.*)$')
  local node = nodes.get(path)
  local parent, values, max
  if mark == '\0' then
    parent, values = contenders.get(path .. '\1'), settings.of_flow(node, flow)
    contender.flow, max = flow, values.max_seats and { seats = values.max_seats }
  elseif mark == '\1' then
    parent, values = contenders.get(path), NO_SETTINGS
  else
    parent, values = node.parent and contenders.get(node.parent.path), settings.of(node)
    max = values.max and resources.parse(values.max)
  end
  contender.node, contender.parent, contender.settings, contender.max = node, parent, values, max
  contender.depth, contender.fair = parent and parent.depth + 1 or 1, settings.of(node).order == 'fair'
  -- Whether anything here or above can stop an item. Where nothing can, no limit is looked at.
  contender.is_limited = parent and parent.is_limited or max or values.rate or values.paused or node.paused
    or contender.held_until > call.now
  loaded[key] = contender
  return contender
end

function contenders.flow(node, name)
  return contenders.get(node.path .. '\0' .. name)
end

function contenders.of_item(item)
  local key = item.node.path .. '\0' .. (item.extras and item.extras.flow or '')
  return loaded[key] or contenders.get(key)
end

function contenders.is_node(contender)
  return contender.key == contender.node.path
end

function contenders.mark_changed(contender)
  if not contender.changed then changed[#changed + 1], contender.changed = contender, true end
end

function contenders.create(contender)
  tree.last_id = tree.last_id + 1
  contender.id = tree.last_id
  contenders.mark_changed(contender)
  if contender.parent then
    contender.parent.children = contender.parent.children + 1
    contenders.mark_changed(contender.parent)
  end
  if contenders.is_node(contender) then contender.node.pins, contender.node.changed = contender.node.pins + 1, true end
end

function contenders.remove(contender)
  contender.id, contender.times, contender.estimate, contender.claim = 0, '', 0, ''
  contender.parent.children = contender.parent.children - 1
  contenders.mark_changed(contender)
  contenders.mark_changed(contender.parent)
  if contenders.is_node(contender) then contender.node.pins, contender.node.changed = contender.node.pins - 1, true end
end

-- Keeps the index of flows by how many items they have, busiest first.
function contenders.list_flows()
  local moved = {}
  local function entry(flow) return pack('>I6c0', 2 ^ 40 - flow.listed, flow.key) end
  for _, flow in ipairs(changed) do
    if flow.flow and flow.listed ~= flow.waiting + flow.running then
      if flow.listed > 0 then subtree.remove(store.catalog, 'b', flow.node, entry(flow)) end
      flow.listed = flow.waiting + flow.running
      if flow.listed > 0 then moved[#moved + 1] = flow end
    end
  end
  for _, flow in ipairs(moved) do subtree.add(store.catalog, 'b', flow.node, entry(flow)) end
end

function contenders.save()
  contenders.list_flows()
  for _, contender in ipairs(changed) do
    if contender.id == 0 then
      store.write('HDEL', store.state, 'e' .. contender.key)
    else
      store.write('HSET', store.state, 'e' .. contender.key, encode(contender))
    end
  end
end

return contenders
