-- Reports on a subtree, in time that does not depend on how many items it holds.
-- ARGV[3]: how many of the busiest flows to pass over. ARGV[4], ARGV[5]: at most so many flows, and workers.
-- Reply: 'ok' or 'again'; the node's report (lib/reports.lua); whether it has children; the count and the reports
-- of its flows; the count and the reports of its workers.
local function stats(node)
  require('run').settle()
  local reports = require('reports')
  local report = reports.node(node)
  if not report then return { 'again', '' } end
  local flow_count, flows = reports.flows(node, tonumber(ARGV[3]), tonumber(ARGV[4]))
  local worker_count, workers = require('workers').serving(node, tonumber(ARGV[5]))
  return { 'ok', '', report, node.children, flow_count, flows, worker_count, workers }
end

return require('run').script({ body = stats, upkeep = 'complete' })
