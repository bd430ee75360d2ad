-- Reports on a page of the nodes below a queue, parents before their children.
-- ARGV[3]: the cursor, '' at first. ARGV[4]: '1' for the children alone. ARGV[5]: at most so many.
-- Reply: 'more' and the next cursor, or 'done'; the reports (lib/reports.lua).
local function list_nodes(top)
  require('run').settle()
  local call, store, found = require('call'), require('store'), {}
  local prefix = 'n' .. top.path .. '.'
  local cursor = ARGV[3] ~= '' and ARGV[3] or prefix
  repeat
    local entry = store.range(store.catalog, prefix, '1', cursor)[1]
    if not entry then return { 'done', '', found } end
    local node = require('nodes').get(entry:sub(2, -2))
    if not node.dropped then
      local report = require('reports').node(node)
      if not report then break end
      found[#found + 1] = report
    end
    cursor = ARGV[4] == '1' and entry .. '\255' or entry
  until call.work >= call.budget or #found >= tonumber(ARGV[5])
  return { 'more', cursor, found }
end

return require('run').script({ body = list_nodes, upkeep = 'complete' })
