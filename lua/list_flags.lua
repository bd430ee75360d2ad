-- Reads a page of the subtree's queues that are themselves closed or paused.
-- ARGV[3]: the cursor, '' at first.
-- Reply: 'more' and the next cursor, or 'done'; for each such queue its path, whether it is closed, and paused.
local nodes, run, store = require('nodes'), require('run'), require('store')

local function list_flags(top)
  local entries, found = store.range(store.catalog, 'n' .. top.path .. '.', '200', ARGV[3] ~= '' and ARGV[3] or nil), {}
  for _, entry in ipairs(entries) do
    local node = nodes.get(entry:sub(2, -2))
    if node.closed or node.paused then
      found[#found + 1] = { node.path, node.closed and 1 or 0, node.paused and 1 or 0 }
    end
  end
  return { entries[1] and 'more' or 'done', entries[#entries] or '', found }
end

return run.script({ body = list_flags })
