-- Goes through whole keys in bounded steps. An entry that is there throughout is met at least once.
local call, store = require('call'), require('store')

local scanning = {}

-- A page of a hash comes with its values, any of which may be a large payload.
local PAGE = { [store.items] = '2' }

-- A scan's position means nothing to another server process. '' where the ACL forbids INFO.
local function server_id()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%x+)') or ''
end

local function visit_page(key, position, visit)
  local is_hash = key == store.state or key == store.items
  local page = store.run(is_hash and 'HSCAN' or 'ZSCAN', key, position, 'COUNT', PAGE[key] or '20')
  local entries, placeholder = page[2], require('planting').PLACEHOLDER
  call.work = call.work + 5
  for index = 1, #entries, 2 do
    local name, value = entries[index], entries[index + 1]
    call.work = call.work + 2 + #value / call.BYTES_PER_MICROSECOND
    if name ~= placeholder then visit(name, is_hash and value or tonumber(value)) end
  end
  return page[1]
end

-- `tours` is a list of { key, visit(name, value or score) }. The cursor is '' at first, and nil at the end.
function scanning.step(tours, cursor)
  local server = server_id()
  local tour, position, its_server = cursor:match('^(%d+) (%d+) (%x*)$')
  tour, position = tonumber(tour) or 1, its_server == server and position or '0'
  while call.work < call.budget do
    position = visit_page(tours[tour][1], position, tours[tour][2])
    if position == '0' then tour = tour + 1 end
    if not tours[tour] then return nil end
  end
  return string.format('%d %s %s', tour, position, server)
end

return scanning
