-- One step of the re-ranking that a change of settings began. Reply: 'ok' once none is left, else 'again'.
local function catch_up()
  return { require('scheduler.sweeps').are_done() and 'ok' or 'again', '' }
end

return require('run').script({ body = catch_up, upkeep = 'complete' })
