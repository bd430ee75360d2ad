-- Closes or reopens, pauses or resumes a queue and everything below it.
-- ARGV[3]: 'closed' or 'paused'. ARGV[4]: '1' or '0'. Reply: 'ok'.
local function set_flag(node)
  node[ARGV[3]], node.changed = ARGV[4] == '1', true
  if require('tree').scheduled then require('scheduler.ranking').reconsider(node.path) end
  node.stirred = node.waiting
  require('waiters').wake_all(node.path)
  return { 'ok', '' }
end

return require('run').script({ body = set_flag, once = true, creates = true })
