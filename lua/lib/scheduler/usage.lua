-- Charges a lease to its flow, every ancestor and its host when it starts, and gives it back once when it ends.
local binary, call, contenders = require('binary'), require('call'), require('scheduler.contenders')
local limits, ranking = require('scheduler.limits'), require('scheduler.ranking')
local resources, tree, virtual_time = require('scheduler.resources'), require('tree'), require('scheduler.virtual_time')

local usage = {}

local COOLDOWN = '>I7dBc0I2c0'
local ESTIMATE_GAIN = 0.25

-- The milliseconds that the flow's next item is expected to run.
function usage.estimate(flow)
  return flow.estimate > 0 and flow.estimate or math.max(flow.parent.estimate, 1)
end

local function learn(contender, duration)
  local estimate = contender.estimate
  contender.estimate = estimate > 0 and estimate + ESTIMATE_GAIN * (duration - estimate) or duration
end

-- How long the item's cooldown lasts, and its work in seat-milliseconds.
local function cooldown_of(flow, item)
  local fields = item.extras
  local length = fields and fields.cooldown >= 0 and fields.cooldown or flow.settings.cooldown or 0
  if length == 0 then return 0, 0 end
  return length, length * (fields and fields.cooldown_seats >= 0 and fields.cooldown_seats or resources.seats(item))
end

local function spend(flow, cost)
  local contender = flow
  while contender and contender.is_limited do
    if contender.settings.rate then limits.spend(contender, cost) end
    contender = contender.parent
  end
end

-- Returns the work that was charged, for the lease to keep.
function usage.start(flow, item, host)
  local need = resources.need(item)
  local _, cooldown_work = cooldown_of(flow, item)
  local work = resources.seats(item) * usage.estimate(flow) + cooldown_work
  local contender = flow
  while contender do
    local used = contender.used
    for name, amount in next, need do used[name] = (used[name] or 0) + amount end
    contender.running, contender = contender.running + 1, contender.parent
  end
  call.work = call.work + flow.depth
  if flow.is_limited then spend(flow, resources.cost(item)) end
  virtual_time.charge(flow, item.priority, work)
  if host then require('scheduler.hosts').use(host, need, 1, 1) end
  return work
end

local function give_back(flow, host_name, amounts, leases)
  local contender = flow
  while contender do
    contender.running = contender.running - leases
    resources.add(contender.used, amounts, -1)
    -- Sums past 2^53 are inexact; this keeps the error from staying.
    if contender.running == 0 and next(contender.used) then contender.used = { seats = contender.used.seats } end
    if contender.max or contender.settings.rate then ranking.freed[contender] = true end
    contender = contender.parent
  end
  call.work = call.work + flow.depth
  local host = host_name ~= '' and require('scheduler.hosts').get(host_name)
  if host then
    require('scheduler.hosts').use(host, amounts, -1, leases)
    ranking.freed[host] = true
  end
  ranking.touch(flow)
  if next(ranking.freed) then flow.node.stirred = flow.node.stirred + 1 end
end

function usage.finish(item, ended, actual_cost)
  local flow, need = contenders.of_item(item), resources.need(item)
  local duration = math.max(ended - item.started, 1)
  local cooldown, cooldown_work = cooldown_of(flow, item)
  local correction = resources.seats(item) * duration + cooldown_work - item.estimate
  if correction ~= 0 then virtual_time.correct(flow, item.priority, correction) end
  if actual_cost then spend(flow, actual_cost - resources.cost(item)) end
  -- Until now the quantum rested on a guess.
  if flow.parent.estimate == 0 then flow.parent.quantum = 0 end
  learn(flow, duration)
  learn(flow.parent, duration)
  if cooldown > 0 then
    tree.set_timer('c' .. binary.pack(COOLDOWN, item.lease_id, need.seats, #item.host, item.host, #flow.key, flow.key),
      ended + math.ceil(cooldown))
    need = resources.parse(item.extras and item.extras.resources or '')
  end
  give_back(flow, item.host, need, 1)
end

-- The seats, the host's name and the flow's key in the name of a cooldown's timer.
function usage.read_cooldown(name)
  local _, seats, host, key = binary.unpack(COOLDOWN, name)
  return seats, host, key
end

-- A timer.
function usage.end_cooldown(name)
  local seats, host, key = usage.read_cooldown(name)
  give_back(contenders.get(key), host, { seats = seats }, 0)
end

-- Holds back the whole flow of a running item.
function usage.hold(item, delay)
  local flow = contenders.of_item(item)
  flow.held_until = math.max(flow.held_until, math.ceil(call.exact_now + delay))
  flow.is_limited = true
  ranking.touch(flow)
end

return usage
