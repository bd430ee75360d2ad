-- Keeps the children of each contender in order, one ranking for each shape, so that a pop walks down from one
-- first entry to the next. A child has an entry while it has a ready item of that shape and is not set aside.
local binary, call, contenders = require('binary'), require('call'), require('scheduler.contenders')
local groups, items, limits = require('groups'), require('items'), require('scheduler.limits')
local shares, store, tree = require('scheduler.shares'), require('store'), require('tree')
local virtual_time = require('scheduler.virtual_time')
local pack, unpack_record = binary.pack, binary.unpack

local ranking = {}

-- A rank: three numbers to sort by, the id to break ties, then the priority and whether the order was 'fair'.
local RANK, PRIORITY_POSITION, RANK_SIZE = '>dddI6i4B', 31, 35
local TOP_PRIORITY, FLOW_LINGER = 2 ^ 31 - 1, 1000
local unsettled, deepest = {}, 0

-- The three numbers that rank a contender among its siblings; lower goes first. Flows have no share.
function ranking.measures(contender, priority, time)
  local parent = contender.parent
  time = time or virtual_time.of(contender, priority) or 0
  local share = parent.children > 1 and not contender.flow and shares.of(contender) or 0
  if not parent.fair then return TOP_PRIORITY - priority, share, time end
  -- Idle siblings all have no share. If priority came next, one could starve the others of a single worker.
  if share == 0 then return 0, time, TOP_PRIORITY - priority end
  return share, TOP_PRIORITY - priority, time
end

-- Whether a contender at one priority ranks before a sibling at another.
function ranking.goes_before(contender, priority, sibling, its_priority)
  local first, second, third = ranking.measures(contender, priority)
  local its_first, its_second, its_third = ranking.measures(sibling, its_priority)
  if first ~= its_first then return first < its_first end
  if second ~= its_second then return second < its_second end
  if third ~= its_third then return third < its_third end
  return contender.id < sibling.id
end

local function prefix_of(parent, shape)
  local slot = parent.slots[shape]
  slot.prefix = slot.prefix or pack('>I6Bc0', parent.id, #shape, shape)
  return slot.prefix
end

-- The first child of `parent` for a shape, and the priority in its entry; nil if there is none.
function ranking.first(parent, shape)
  local slot = parent.slots[shape]
  if slot.first == nil then
    local prefix = 'r' .. prefix_of(parent, shape)
    local entry = store.range(store.awake, prefix, '1')[1]
    slot.first = entry and entry:sub(#prefix + RANK_SIZE + 1) or false
    slot.first_priority = entry and unpack_record('>i4', entry, #prefix + PRIORITY_POSITION)
    call.work = call.work + 3
  end
  return slot.first or nil, slot.first_priority
end

-- The best priority that is ready below a contender. Under 'fair' the first child need not have it, so there a
-- second ranking goes by priority alone.
local function best_priority(contender, shape)
  if contender.flow then return contender.slots[shape].priority or nil end
  local _, priority = ranking.first(contender, shape)
  if priority and contender.fair and contender.node.parent then
    local prefix = 'p' .. prefix_of(contender, shape)
    local entry = store.range(store.awake, prefix, '1')[1]
    if entry then priority = math.max(priority, TOP_PRIORITY - unpack_record('>I4', entry, #prefix + 1)) end
  end
  return priority
end

local function priority_entry(contender, shape, rank)
  if rank == '' or not contender.node.parent then return nil end
  local priority, fair = unpack_record('>i4B', rank, PRIORITY_POSITION)
  if fair == 0 or not contender.parent.node.parent then return nil end
  return pack('>c1c0I4I6', 'p', prefix_of(contender.parent, shape), TOP_PRIORITY - priority, contender.id)
end

-- Whether a rank is at the level of this priority, and whether it has that very priority too.
local function is_at(rank, priority, fair)
  if rank == '' then return false end
  local its_priority, was_fair = unpack_record('>i4B', rank, PRIORITY_POSITION)
  local is_same_order = (was_fair == 1) == fair
  return is_same_order and (fair or its_priority == priority), is_same_order and its_priority == priority
end

local function is_competing(contender, priority)
  for _, slot in next, contender.slots do
    if is_at(slot.rank, priority, contender.parent.fair) then return true end
  end
  return false
end

-- The time of the first sibling at a priority's level, or nil.
local function leading_time(parent, shape, priority)
  local prefix = 'r' .. prefix_of(parent, shape)
  local level = parent.fair and '' or pack('>d', TOP_PRIORITY - priority)
  local entry = store.range(store.awake, prefix .. level, '1')[1]
  call.work = call.work + 3
  return entry and virtual_time.of(contenders.get(entry:sub(#prefix + RANK_SIZE + 1)), priority)
end

local function join(contender, shape, priority)
  local parent = contender.parent
  local start = virtual_time.for_newcomer(contender, priority, function(of_any_shape)
    if not of_any_shape then return leading_time(parent, shape, priority) end
    local least
    for other in pairs(parent.slots) do
      local time = other ~= shape and leading_time(parent, other, priority)
      least = time and math.min(time, least or time) or least
    end
    return least
  end)
  virtual_time.set(contender, priority, start)
  return start
end

local function file_by_priority(contender, shape, old_rank, new_rank)
  local old, new = priority_entry(contender, shape, old_rank), priority_entry(contender, shape, new_rank)
  if old == new then return end
  if old then store.write('ZREM', store.awake, old) end
  if new then store.write('ZADD', store.awake, '0', new) end
end

-- Gives the contender its entry for a shape, or with no priority takes it away.
local function file(contender, shape, priority)
  local parent, slot, rank = contender.parent, contender.slots[shape], ''
  local old = slot.rank
  if priority then
    local is_at_level, has_priority = is_at(old, priority, parent.fair)
    -- An only child is first whatever its rank.
    if has_priority and parent.children == 1 then return end
    local time = (is_at_level or is_competing(contender, priority)) and virtual_time.of(contender, priority)
    if time and old == '' then
      time = virtual_time.catch_up(contender, priority, leading_time(parent, shape, priority))
    end
    local first, second, third = ranking.measures(contender, priority, time or join(contender, shape, priority))
    rank = pack(RANK, first, second, third, contender.id, priority, parent.fair and 1 or 0)
  end
  if rank == old then return end
  local prefix = prefix_of(parent, shape)
  if old ~= '' then store.run('ZREM', store.awake, 'r' .. prefix .. old .. contender.key) end
  if priority then store.run('ZADD', store.awake, '0', 'r' .. prefix .. rank .. contender.key) end
  -- The last byte of a rank says 'fair'.
  if parent.node.parent and (parent.fair or old:byte(-1) == 1) then file_by_priority(contender, shape, old, rank) end
  slot.rank, parent.slots[shape].first = rank, nil
  contenders.mark_changed(contender)
  call.work = call.work + 5
end

-- The item at the head of a flow's lane, its group, and the first two members of that group.
function ranking.head(flow, slot)
  local group = groups.get(flow.node, slot.lane, slot.priority)
  local members = groups.heads(group, '2')
  local id = members[1]:sub(groups.ID_POSITION)
  call.work = call.work + 5
  return items.decode(flow.node, id, items.read(id), 1), group, members
end

-- Wakes the contender at `due`, or earlier if it has an earlier timer.
function ranking.reconsider_at(contender, due)
  store.run('ZADD', store.timers, 'LT', due, 'w' .. contender.key)
  tree.due = math.min(tree.due, due)
end

-- A flow with one lane is set aside as soon as it meets its limit, so that no pop has to wade through such flows.
local function obstacle_of(contender)
  local obstacle = limits.stop(contender)
  local is_limited = contender.max and contender.running > 0 or contender.settings.rate and contender.spent > 0
  if obstacle or not (contender.flow and is_limited and contender.shapes == 1) then return obstacle end
  local _, slot = next(contender.slots)
  if not slot.priority then return nil end
  local item = ranking.head(contender, slot)
  local fits_at_all = not limits.too_big(contender, (require('scheduler.resources').need(item)))
  return fits_at_all and limits.shortage(contender, item) or nil
end

local function drop_slot(contender, shape)
  local slot, parent = contender.slots[shape], contender.parent
  contender.slots[shape], contender.shapes = nil, contender.shapes - 1
  if contender.flow and slot.lane ~= contender.node.lane then require('lanes').close(contender.node, slot.lane) end
  if parent then parent.slots[shape].count = parent.slots[shape].count - 1 end
end

local function refile(contender)
  local parent = contender.parent
  if parent and contender.weight ~= (contender.settings.weight or 1) then virtual_time.reweigh(contender) end
  local may_be_stopped = contender.is_limited or contender.node.paused
  local obstacle = parent and may_be_stopped and contender.shapes > 0 and obstacle_of(contender)
  if obstacle and obstacle.due then ranking.reconsider_at(contender, obstacle.due) end
  for shape, slot in next, contender.slots do
    if parent then file(contender, shape, not obstacle and slot.count > 0 and best_priority(contender, shape)) end
    if slot.count == 0 then drop_slot(contender, shape) end
  end
  if contender.flow and contender.id > 0 and contender.waiting + contender.running == 0 then
    -- A flow of long items is remembered for longer: to forget it is to forgive its debt.
    tree.set_chore('e' .. contender.key, call.now + math.min(math.max(4 * contender.estimate, FLOW_LINGER), 600000))
  end
end

-- Notes that the contender changed: `settle` will file it and its ancestors anew, also if they were set aside.
function ranking.touch(contender)
  while contender and not contender.unsettled do
    local depth = contender.depth
    if depth > deepest then deepest = depth end
    local touched = unsettled[depth] or {}
    unsettled[depth] = touched
    contender.unsettled, touched[#touched + 1] = true, contender
    if not contender.changed and contender.id > 0 then contenders.mark_changed(contender) end
    contender = contender.parent
  end
end

-- The contenders and hosts under which this call may have made room.
ranking.freed = {}

-- Notes that a claim made for an item below the contender may have ended.
function ranking.free_claims(contender)
  local node, any = contender.node, false
  for _, slot in pairs(contender.slots) do
    local host = slot.host ~= '' and require('scheduler.hosts').get(slot.host)
    if host and host.claim ~= '' then ranking.freed[host] = true end
  end
  while contender do
    if contender.claim ~= '' then ranking.freed[contender], any = true, true end
    contender = contender.parent
  end
  if any then node.stirred = node.stirred + 1 end
end

-- The timer of a contender that was set aside.
function ranking.reconsider(key)
  local contender = contenders.get(key)
  ranking.touch(contender)
  contender.node.stirred = contender.node.stirred + 1
  ranking.freed[contender] = true
  ranking.free_claims(contender)
end

-- Takes the contender out of the running for one shape, until it is next touched.
function ranking.set_aside(contender, shape)
  file(contender, shape, nil)
  local above = contender.parent
  while above.parent do
    file(above, shape, not limits.stop(above) and best_priority(above, shape))
    above = above.parent
  end
end

-- The flow that each lane belongs to, where this call has met it.
ranking.flow_of_lane = {}

local function read_stirred_lanes()
  for lane, node in pairs(groups.stirred_lanes) do
    groups.stirred_lanes[lane] = nil
    local flow = ranking.flow_of_lane[lane] or contenders.flow(node, (select(2, require('lanes').owner(lane))))
    for _, slot in pairs(flow.slots) do
      if slot.lane == lane then
        local group = groups.first(node, lane)
        slot.priority = group and group.priority or false
      end
    end
    ranking.touch(flow)
  end
end

function ranking.settle()
  if next(groups.stirred_lanes) then read_stirred_lanes() end
  for depth = deepest, 1, -1 do
    local touched = unsettled[depth]
    for index = 1, #touched do
      local contender = touched[index]
      touched[index], contender.unsettled = nil, false
      refile(contender)
    end
  end
  deepest = 0
end

ranking.RANK_SIZE, ranking.prefix_of, ranking.priority_entry = RANK_SIZE, prefix_of, priority_entry

return ranking
