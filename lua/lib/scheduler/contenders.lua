-- The scheduler's tree. A contender is a node, a node's own items taken together, or a flow among those:
--   node (key: path) > child nodes and own (path \1) > flows (path \0 name)
-- Each has one slot for every shape that waits below it. A flow's slot is a lane.
local binary, call, nodes = require('binary'), require('call'), require('nodes')
local resources, settings = require('scheduler.resources'), require('settings')
local store, tree = require('store'), require('tree')

local contenders = {}

local RECORD, SLOT = '>dddddddddddddddI2c0Bc0Bc0I4c0', '>Bc0I3ddBc0Bc0'
local BLANK = string.rep('\0', 128)
local NO_PRIORITY = 2 ^ 32
local loaded, changed = {}, {}

local function decode(key, record)
  local id, children, running, seats, waiting, waiting_seats, estimate, spent, spent_at, spent_rate, held_until,
    newest_time, quantum, asked_at, listed, used, times, clocks, claim, position =
    binary.unpack(RECORD, record or BLANK)
  local contender = {
    key = key, id = id, children = children, running = running, used = used == '' and {} or resources.read(used),
    waiting = waiting, waiting_seats = waiting_seats, estimate = estimate, spent = spent, spent_at = spent_at,
    held_until = held_until, newest_time = newest_time, quantum = quantum, asked_at = asked_at, listed = listed,
    spent_rate = spent_rate, times = times, clocks = clocks, claim = claim, slots = {}, shapes = 0,
    -- Not stored.
    node = false, parent = false, depth = 1, flow = false, settings = false, max = false, changed = false,
    unsettled = false, fair = false,
  }
  contender.used.seats = seats > 0 and seats or nil
  while record and position <= #record do
    local shape, lane, count, priority, rank, host
    shape, lane, count, priority, rank, host, position = binary.unpack(SLOT, record, position)
    contender.slots[shape] = {
      lane = lane, count = count, priority = priority ~= NO_PRIORITY and priority, rank = rank, host = host,
    }
    contender.shapes = contender.shapes + 1
  end
  call.work = call.work + 8 + 4 * contender.shapes
  return contender
end

local function encode(contender)
  local used = resources.text(contender.used, 'seats')
  local record = binary.pack(RECORD, contender.id, contender.children, contender.running, contender.used.seats or 0,
    contender.waiting, contender.waiting_seats, contender.estimate, contender.spent, contender.spent_at,
    contender.spent_rate, contender.held_until, contender.newest_time, contender.quantum, contender.asked_at,
    contender.listed, #used, used, #contender.times, contender.times, #contender.clocks, contender.clocks,
    #contender.claim, contender.claim)
  for shape, slot in pairs(contender.slots) do
    record = record .. binary.pack(SLOT, #shape, shape, slot.lane, slot.count, slot.priority or NO_PRIORITY,
      #slot.rank, slot.rank, #slot.host, slot.host)
  end
  return record
end

local NO_SETTINGS = {}

-- The contender with this key. If there is none, an empty one whose `id` is 0.
function contenders.get(key)
  local contender = loaded[key]
  if contender then return contender end
  -- Records are written only by `save`, so no gathered write can concern this one.
  contender = decode(key, redis.call('HGET', store.state, 'e' .. key))
  local path, mark, flow = key:match('^([^%z\1]*)(.?)(.*)$')
  local node = nodes.get(path)
  local parent_key
  if mark == '\0' then
    local values = settings.of_flow(node, flow)
    contender.flow, contender.settings, parent_key = flow, values, path .. '\1'
    contender.max = values.max_seats and { seats = values.max_seats } or false
  elseif mark == '\1' then
    contender.settings, parent_key = NO_SETTINGS, path
  else
    local values = settings.of(node)
    contender.settings, parent_key = values, node.parent and node.parent.path
    contender.max = values.max and resources.parse(values.max) or false
  end
  contender.node, contender.fair = node, settings.of(node).order == 'fair'
  if parent_key then
    contender.parent = contenders.get(parent_key)
    contender.depth = contender.parent.depth + 1
  end
  loaded[key] = contender
  return contender
end

function contenders.flow(node, name)
  return contenders.get(node.path .. '\0' .. name)
end

function contenders.of_item(item)
  return contenders.flow(item.node, item.extras and item.extras.flow or '')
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
local function list_flows()
  local moved = {}
  local function entry(flow) return binary.pack('>I6c0', 2 ^ 40 - flow.listed, flow.key) end
  for _, flow in ipairs(changed) do
    if flow.flow and flow.listed ~= flow.waiting + flow.running then
      if flow.listed > 0 then require('subtree').remove(store.catalog, 'b', flow.node, entry(flow)) end
      flow.listed = flow.waiting + flow.running
      if flow.listed > 0 then moved[#moved + 1] = flow end
    end
  end
  for _, flow in ipairs(moved) do require('subtree').add(store.catalog, 'b', flow.node, entry(flow)) end
end

function contenders.save()
  list_flows()
  for _, contender in ipairs(changed) do
    if contender.id == 0 then
      store.write('HDEL', store.state, 'e' .. contender.key)
    else
      store.write('HSET', store.state, 'e' .. contender.key, encode(contender))
    end
  end
end

return contenders
