-- Says that a worker, and its host if it has one, is alive.
-- ARGV[3]: the worker's id. ARGV[4]: its report, '' when it leaves. ARGV[5]: for how many ms that holds.
-- ARGV[6], ARGV[7]: host and capacity, or ''. Reply: 'ok'.
local is_alive, host = ARGV[4] ~= '', ARGV[6]

local function heartbeat(node)
  if not node.id then return { 'ok', '' } end
  require('workers').report(node, ARGV[3], ARGV[4], tonumber(ARGV[5]))
  if is_alive and host ~= '' then require('scheduler.hosts').declare(host, ARGV[7], false) end
  node.changed = true
  return { 'ok', '' }
end

return require('run').script({ body = heartbeat, creates = is_alive, schedules = function() return host ~= '' end })
