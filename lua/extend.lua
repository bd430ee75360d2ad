-- Moves the deadlines of leases to a time from now. Safe to send twice.
-- ARGV[3]: the time in ms. ARGV[4]: a lease id and an item id for each lease. ARGV[5]: '1' if that may shorten them.
-- Reply: 'ok' and a letter for each: extended, or lost.
local function extend()
  local binary, call, store, tree = require('binary'), require('call'), require('store'), require('tree')
  local deadline, outcomes, position = math.ceil(call.exact_now + ARGV[3]), {}, 1
  while position <= #ARGV[4] do
    local lease_id, id
    lease_id, id, position = binary.unpack('>I7I2c0', ARGV[4], position)
    local item = require('leases').held(id, lease_id)
    local is_held = item and not item.revoked
    if is_held then
      store.run('ZADD', store.leases, ARGV[5] == '1' and 'XX' or 'GT', deadline, id)
      tree.due = math.min(tree.due, deadline)
    end
    outcomes[#outcomes + 1], call.work = is_held and 'e' or 'l', call.work + 6
  end
  require('run').upkeep(0.3)
  return { 'ok', table.concat(outcomes) }
end

return require('run').script({ body = extend, upkeep = 'own' })
