-- Fair queuing by work done. A contender's time is the seat-milliseconds it was charged, over its weight; its
-- parent's clock is the time at which the latest item started. Under order 'priority' each priority is a level with
-- times and a clock of its own, of which the most recently used are kept.
local binary = require('binary')

local virtual_time = {}

local ONE_LEVEL, ENTRY_SIZE, LEVELS_KEPT = 2 ^ 32, 16, 8
-- Refunds can put a contender behind the clock. It keeps that credit for so many of its own items at most.
local MOST_CREDIT = 32
-- A step this much of an item stays ahead of whoever has had a whole one.
local NEARLY = 0.999
-- One that comes back starts just past the clock, which tells it from one that is new.
local JUST_PAST = 1e-4
local unpack_record = binary.unpack

local function find(list, level)
  for position = 1, #list, ENTRY_SIZE do
    local its_level, value = unpack_record('>dd', list, position)
    if its_level == level then return value, position end
  end
  return nil, nil
end

-- The list with a level's value put first. `position` is where `find` found the level, if it did.
local function with(list, position, level, value)
  if position == 1 then return binary.pack('>ddc0', level, value, list:sub(ENTRY_SIZE + 1)) end
  position = position or (LEVELS_KEPT - 1) * ENTRY_SIZE + 1
  return binary.pack('>ddc0c0', level, value, list:sub(1, position - 1), list:sub(position + ENTRY_SIZE))
end

local function level_of(parent, priority)
  return parent.fair and ONE_LEVEL or priority
end

-- The contender's time at a priority, or nil if it has none.
function virtual_time.of(contender, priority)
  return (find(contender.times, level_of(contender.parent, priority)))
end

-- Its time at the level that it used last.
function virtual_time.latest(contender)
  return contender.times ~= '' and binary.unpack('>d', contender.times, 9) or 0
end

function virtual_time.set(contender, priority, time)
  local level = level_of(contender.parent, priority)
  contender.times = with(contender.times, select(2, find(contender.times, level)), level, time)
end

-- Where a contender that becomes eligible starts: at the clock, or with its debt if it has one.
-- `leader` is the time of the first rival, for a level whose clock is not kept or does not apply.
function virtual_time.for_newcomer(contender, priority, leader)
  local parent, own = contender.parent, virtual_time.of(contender, priority)
  local clock = find(parent.clocks, level_of(parent, priority))
  local start = clock and clock + (own and JUST_PAST or 0) or leader() or leader(true)
    or parent.newest_time + parent.quantum
  -- Shapes that go to different hosts advance at different speeds. A slow one has no clock to move on, so there
  -- a new contender goes behind the first.
  local first = clock and parent.shapes > 1 and leader()
  if first and first < clock then start = own and first or first + parent.quantum * NEARLY end
  return math.max(own or 0, start)
end

-- Whether no sibling waits for any of the shapes that the contender is ranked for.
local function has_no_rival(contender)
  for shape, slot in pairs(contender.slots) do
    if slot.rank ~= '' and contender.parent.slots[shape].count > 1 then return false end
  end
  return true
end

-- For a contender that comes to compete for one more shape. If it had no rival so far, it may have fallen behind
-- only because nobody could take its items, and that earns it nothing. Returns its time.
function virtual_time.catch_up(contender, priority, leader)
  local clock = find(contender.parent.clocks, level_of(contender.parent, priority))
  local time = virtual_time.of(contender, priority)
  if clock and time < clock and has_no_rival(contender) then
    time = math.max(time, math.min(clock, leader or clock))
    virtual_time.set(contender, priority, time)
  end
  return time
end

-- After a change of weight, what the contender owes counts by the new one.
function virtual_time.reweigh(contender)
  local weight, times = contender.settings.weight or 1, contender.times
  for position = #times - ENTRY_SIZE + 1, 1, -ENTRY_SIZE do
    local level, time = binary.unpack('>dd', times, position)
    local clock = find(contender.parent.clocks, level)
    if clock and time > clock and contender.weight > 0 then
      time = clock + (time - clock) * contender.weight / weight
      contender.times = with(contender.times, select(2, find(contender.times, level)), level, time)
    end
  end
  contender.weight = weight
end

local function charge(contender, parent, priority, step)
  local level = level_of(parent, priority)
  local clock, clock_position = find(parent.clocks, level)
  local start, position = find(contender.times, level)
  start = start or clock or parent.newest_time
  local earliest = clock and clock - MOST_CREDIT * step or start
  if start < earliest and (parent.shapes == 1 or has_no_rival(contender)) then start = earliest end
  contender.times = with(contender.times, position, level, start + step)
  -- The quantum follows the smallest recent items, so that one long item does not hold a newcomer back.
  parent.quantum = parent.quantum > 0 and step > 2 * parent.quantum and 2 * parent.quantum or step
  -- New contenders start at the clock. If serving one did not move it on, a stream of them would starve the rest.
  local reached = start == (clock or start) and start + parent.quantum * NEARLY or start
  if clock_position ~= 1 or reached > clock then
    parent.clocks = with(parent.clocks, clock_position, level, math.max(clock or reached, reached))
  end
  if start > parent.newest_time then parent.newest_time = start end
end

local function correct(contender, parent, priority, step)
  local level = level_of(parent, priority)
  local time, position = find(contender.times, level)
  if time then contender.times = with(contender.times, position, level, time > -step and time + step or 0) end
end

-- Makes of `change` a function that gives work to a flow and to its ancestors.
local function upward(change)
  return function(flow, priority, work)
    local contender, parent = flow, flow.parent
    while parent do
      -- An only child has nobody to be fair to. A named flow keeps time all the same, for `stats`.
      if parent.children > 1 or contender == flow and flow.flow ~= '' then
        change(contender, parent, priority, work / (contender.settings.weight or 1))
      end
      contender, parent = parent, parent.parent
    end
  end
end

virtual_time.charge, virtual_time.correct = upward(charge), upward(correct)

return virtual_time
