-- Fair queuing by work done. A contender's time is the seat-milliseconds it was charged, over its weight; its
-- parent's clock is the time at which the latest item started. Under order 'priority' each priority is a level with
-- times and a clock of its own, of which the most recently used are kept.
local binary = require('binary')

local virtual_time = {}

local ONE_LEVEL, ENTRY_SIZE, LEVELS_KEPT = 2 ^ 32, 16, 8
-- Refunds can put a contender behind the clock. It keeps that credit for so many of its own items at most.
local MOST_CREDIT = 32

local function find(list, level)
  for position = 1, #list, ENTRY_SIZE do
    local its_level, value = binary.unpack('>dd', list, position)
    if its_level == level then return value, position end
  end
end

local function with(list, level, value)
  local _, position = find(list, level)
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
  contender.times = with(contender.times, level_of(contender.parent, priority), time)
end

-- Where a contender that becomes eligible starts: just short of one small item past the clock. That puts it ahead
-- of whoever was served last, and still moves the clock on, so that a stream of newcomers starves nobody.
-- `leader` is the time of the first rival, for a level whose clock is not kept or does not apply.
function virtual_time.for_newcomer(parent, priority, leader)
  local clock = find(parent.clocks, level_of(parent, priority))
  -- Shapes that go to different hosts advance at different speeds.
  if clock and parent.shapes > 1 then clock = math.min(clock, leader() or clock) end
  if not clock then return leader() or leader(true) or parent.newest_time + parent.quantum end
  return clock + parent.quantum * 0.999
end

-- An only child has nobody to be fair to. Named flows keep time all the same, for `stats`.
local function keeps_time(contender)
  return contender.parent and (contender.parent.children > 1 or contender.flow and contender.flow ~= '')
end

function virtual_time.charge(contender, priority, work)
  if not keeps_time(contender) then return end
  local parent, step = contender.parent, work / (contender.settings.weight or 1)
  local level = level_of(parent, priority)
  local clock = find(parent.clocks, level)
  local start = find(contender.times, level) or clock or parent.newest_time
  if clock and parent.shapes == 1 then start = math.max(start, clock - MOST_CREDIT * step) end
  contender.times = with(contender.times, level, start + step)
  parent.clocks = with(parent.clocks, level, math.max(clock or start, start))
  parent.newest_time = math.max(parent.newest_time, start)
  -- The quantum follows the smallest recent items, so that one long item does not hold a newcomer back.
  parent.quantum = parent.quantum > 0 and math.min(step, 2 * parent.quantum) or step
end

function virtual_time.correct(contender, priority, work)
  local time = work ~= 0 and keeps_time(contender) and virtual_time.of(contender, priority)
  if time then virtual_time.set(contender, priority, math.max(time + work / (contender.settings.weight or 1), 0)) end
end

return virtual_time
