-- Reads a page of the settings documents of a subtree.
-- ARGV[3]: the cursor, '' at first.
-- Reply: 'more' and the next cursor, or 'done'; for each document its path, the rest of its name, and its text.
local function list_settings(node)
  local store, found = require('store'), {}
  local prefix = 's' .. node.path .. '.'
  local entries = store.range(store.catalog, prefix, '200', ARGV[3] ~= '' and ARGV[3] or nil)
  for _, entry in ipairs(entries) do
    local path, suffix = entry:match('^s(.-)%.\1(.*)$')
    found[#found + 1], found[#found + 2], found[#found + 3] =
      path, suffix, store.run('HGET', store.state, 's' .. path .. suffix)
  end
  return { entries[1] and 'more' or 'done', entries[#entries] or '', found }
end

return require('run').script({ body = list_settings })
