-- One step of verifying each entry of a tree against those that it depends on. It writes nothing, and so it runs
-- without the frame, whose upkeep could trip over damage.
-- ARGV[3]: the cursor, '' at first.
-- Reply: 'more' and the next cursor, or 'done'; a subject and a problem for each finding. Or 'unfinished' during a
-- repair, or what lib/audit/opening.lua says of a tree that cannot be gone through.
local function check_entries()
  local findings, store = require('audit.findings'), require('store')
  local tours = {
    findings.tour(store.state, require('audit.state')), findings.tour(store.items, require('audit.records')),
  }
  for _, name in ipairs({ 'waiting', 'awake', 'catalog', 'leases', 'timers', 'chores', 'alarms' }) do
    tours[#tours + 1] = findings.tour(store[name], require('audit.indexes')[name])
  end
  local cursor = require('scanning').step(tours, ARGV[3])
  return { cursor and 'more' or 'done', cursor or '', findings.list }
end

local condition, detail = require('audit.opening')()
if condition ~= 'sound' then return { condition, detail or '' } end
return require('tree').repairing and { 'unfinished', '' } or check_entries()
