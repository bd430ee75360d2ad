-- Who would take a node's own items: the workers and blocked pops at the node or above it.
local binary, call, store, tree = require('binary'), require('call'), require('store'), require('tree')
local waiters = require('waiters')

local MOST_LISTENERS, MOST_HOSTS, ASKED_WITHIN = 200, '500', 5000

-- Adds the host of each listener at exactly this node to `found`; '' stands for none.
local function add_listeners(node, found)
  for _, waiter in ipairs(waiters.at(node.path, MOST_LISTENERS - #found)) do
    found[#found + 1] = waiters.host(waiter)
  end
  for _, field in ipairs(store.range(store.catalog, 'w' .. node.path .. '.\0', MOST_LISTENERS - #found)) do
    local record = store.run('HGET', store.state, field)
    if binary.unpack('>d', record) > call.now then
      local host = cjson.decode(record:sub(9)).host
      found[#found + 1] = type(host) == 'string' and host or ''
    end
    call.work = call.work + 6
  end
end

local function was_asked_without_host(node)
  repeat
    if require('scheduler.contenders').get(node.path).asked_at > call.now - ASKED_WITHIN then return true end
    node = node.parent
  until not node
  return false
end

-- The listeners' hosts. If those are not all known, the tree's hosts stand in.
local function hosts_among(found, node)
  local names, seen = {}, {}
  for _, name in ipairs(found) do
    if name == '' then return nil end
    if not seen[name] then names[#names + 1], seen[name] = name, true end
  end
  if not found[1] and was_asked_without_host(node) then return nil end
  if not found[1] or #found == MOST_LISTENERS then
    for _, entry in ipairs(store.range(store.catalog, 'h', MOST_HOSTS)) do
      if not seen[entry:sub(2)] then names[#names + 1] = entry:sub(2) end
    end
  end
  local hosts = require('scheduler.hosts').get_many(names)
  return hosts[1] and hosts or nil
end

-- Returns their `count`, the nearest `node` that has any, and their `hosts`: nil if one of them has no limit.
return function(node)
  local found, nearest, above = {}, nil, node
  while above do
    add_listeners(above, found)
    nearest, above = nearest or found[1] and above, above.parent
  end
  return { count = #found, node = nearest or node, hosts = tree.scheduled and hosts_among(found, node) or nil }
end
