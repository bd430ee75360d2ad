-- Reads a page of the tree's live hosts.
-- ARGV[3]: the cursor, '' at first.
-- Reply: 'more' and the next cursor, or 'done'; for each host its name, capacity, use and number of leases.
local function list_hosts()
  local store, found = require('store'), {}
  local entries = store.range(store.catalog, 'h', '300', ARGV[3] ~= '' and ARGV[3] or nil)
  for index, entry in ipairs(entries) do
    local host = require('scheduler.hosts').get(entry:sub(2))
    found[index] = { host.name, host.capacity_text, require('scheduler.resources').text(host.used), host.running }
  end
  return { entries[1] and 'more' or 'done', entries[#entries] or '', found }
end

return require('run').script({ body = list_hosts, upkeep = 'complete' })
