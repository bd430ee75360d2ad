-- What each live worker last said of itself, as JSON.
local binary, call, store, tree = require('binary'), require('call'), require('store'), require('tree')

local workers = {}

local function remove(name)
  store.write('HDEL', store.state, 'w' .. name)
  store.write('ZREM', store.catalog, 'w' .. name)
end

-- An empty report takes the worker off the list.
function workers.report(node, id, report, valid_for)
  local name = node.path .. '.\0' .. id
  if report == '' then return remove(name) end
  store.write('HSET', store.state, 'w' .. name, binary.pack('>dc0', call.now + valid_for, report))
  store.write('ZADD', store.catalog, '0', 'w' .. name)
  tree.set_chore('w' .. name, call.now + valid_for)
end

workers.forget_if_silent = remove

-- How many workers serve the node's subtree, from inside it or from above, and the reports of the first `most`.
function workers.serving(node, most)
  local count, reports = 0, {}
  local prefix = 'w' .. node.path .. '.'
  while node do
    count = count + store.run('ZLEXCOUNT', store.catalog, store.bounds(prefix))
    for _, field in ipairs(store.range(store.catalog, prefix, most - #reports)) do
      local record = store.run('HGET', store.state, field)
      if binary.unpack('>d', record) > call.now then reports[#reports + 1] = record:sub(9) else count = count - 1 end
    end
    node = node.parent
    prefix = node and 'w' .. node.path .. '.\0'
  end
  return count, reports
end

return workers
