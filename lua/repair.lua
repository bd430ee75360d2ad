-- One step of rebuilding a tree's indexes and counts from its records. Other calls are held off until the last.
-- The place that it has reached is stored, and to begin anew is safe at any point.
-- ARGV[3]: '1' to begin. Reply: 'more' or 'done', or what lib/audit/opening.lua says of a tree that it cannot open.
local function repair()
  local store, survey, tree = require('store'), require('repair.survey'), require('tree')
  if ARGV[3] == '1' then survey.begin() end
  if not tree.repairing then return { 'done', '' } end
  local cursor = store.run('HGET', store.state, 'repair')
  if cursor then
    cursor = survey.step(cursor)
    store.write(cursor and 'HSET' or 'HDEL', store.state, 'repair', cursor)
  elseif require('repair.rebuilding').step() then
    store.write('HDEL', store.state, 'held_inbox')
    tree.repairing, tree.due, tree.chores_due = false, 0, 0
  end
  return { tree.repairing and 'more' or 'done', '' }
end

local condition, detail = require('audit.opening')()
if condition ~= 'sound' and not (condition == 'headless' and ARGV[3] == '1') then return { condition, detail or '' } end
require('repair.survey').open_root()
return require('run').script({ body = repair, repairs = true, upkeep = 'own' })
