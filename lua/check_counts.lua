-- One step of recounting a tree (lib/audit/ledger.lua). It writes nothing.
-- ARGV[3]: the cursor, '' at first. ARGV[4]: the book, 'use' or 'items'.
-- Reply: 'more' and the next cursor, or 'done'; the open accounts; the tree's stamp. Or 'gone'.
local function check_counts()
  local ledger = require('audit.ledger')
  local cursor = require('scanning').step(ledger.BOOKS[ARGV[4]], ARGV[3])
  return { cursor and 'more' or 'done', cursor or '', ledger.open_accounts(), ledger.stamp() }
end

if require('audit.opening')() ~= 'sound' or require('tree').repairing then return { 'gone', '' } end
return check_counts()
