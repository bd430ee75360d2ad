-- Wakes the waiters of a scheduled tree that could really take something.
-- A path whose waiters were stopped by a limit that others share is listed, to be tried when room is freed.
local call, choosing, contenders = require('call'), require('scheduler.choosing'), require('scheduler.contenders')
local nodes, ranking, store = require('nodes'), require('scheduler.ranking'), require('store')
local waiters = require('waiters')

local matching = {}

local MOST_HOSTS, BLOCKED_TRIED, OVERTIME = '1024', 8, 2500
local tried = {}

function matching.note_blocked(path)
  store.write('ZADD', store.awake, '0', 'b' .. path)
end

local function has_offers(top)
  for shape in pairs(top.slots) do
    if ranking.first(top, shape) then return true end
  end
  return false
end

local function wake_best_host(top)
  local names, waiter_of = {}, {}
  for _, waiter in ipairs(waiters.at(top.key, MOST_HOSTS)) do
    local name = waiters.host(waiter)
    if not waiter_of[name] then names[#names + 1], waiter_of[name] = name, waiter end
  end
  local offer, verdict = choosing.best(top, require('scheduler.hosts').get_many(names))
  if not offer and verdict ~= 'again' then return 0, verdict end
  if waiters.wake(waiter_of[offer and offer.host.name or names[1]]) then return 1 end
  -- That one has gone. Any other will look, and pass on what it cannot take.
  for _, name in ipairs(names) do
    if call.work < call.budget + OVERTIME and waiters.wake(waiter_of[name]) then return 1 end
  end
  return 0
end

local function try(top, count, wake_some)
  local first = waiters.at(top.key, '1')[1]
  if not first or not has_offers(top) then return 0 end
  -- With no time left to find out, a needless wake-up is better than a lost one.
  if call.work >= call.budget + OVERTIME then return waiters.wake(first) and 1 or 0 end
  if waiters.host(first) == '' then
    choosing.note_asking(top)
    local offer, verdict = choosing.best(top)
    if not offer and verdict ~= 'again' then return 0, verdict end
    local woken = wake_some(top.key, count)
    if woken > 0 or not waiters.at(top.key, '1')[1] then return woken end
  end
  return wake_best_host(top)
end

-- Wakes up to `count` waiters of the node. Returns how many.
function matching.wake_for(node, count, wake_some)
  if tried[node] == 0 then return 0 end
  local woken, verdict = try(contenders.get(node.path), count, wake_some)
  if verdict == 'blocked' then matching.note_blocked(node.path) end
  tried[node] = woken
  return woken, verdict
end

local function blocked_paths()
  local from, to = store.bounds('b')
  local listed, paths = store.run('ZLEXCOUNT', store.awake, from, to), {}
  if listed == 0 then return paths end
  for holder in pairs(ranking.freed) do paths[#paths + 1] = require('scheduler.claims').asker(holder) end
  local skipped = math.floor(require('random').fraction() * math.max(listed - BLOCKED_TRIED + 1, 0))
  for _, entry in ipairs(store.run('ZRANGEBYLEX', store.awake, from, to, 'LIMIT', skipped, BLOCKED_TRIED)) do
    paths[#paths + 1] = entry:sub(2)
  end
  return paths
end

-- Returns whether it woke anyone.
function matching.wake_the_blocked(wake_some)
  if not next(ranking.freed) then return false end
  local paths, any = blocked_paths(), false
  ranking.freed = {}
  for _, path in ipairs(paths) do
    local node = nodes.get(path)
    if not tried[node] then
      local woken, verdict = matching.wake_for(node, 1, wake_some)
      if woken == 0 and verdict ~= 'blocked' then store.write('ZREM', store.awake, 'b' .. path) end
      any = any or woken > 0
    end
  end
  return any
end

return matching
