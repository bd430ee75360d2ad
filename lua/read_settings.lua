-- Reads the settings in force for a queue or one of its flows, and some stored documents.
-- ARGV[3]: 'queue', 'child' (any with no settings of its own) or 'flow'. ARGV[4]: the flow's name.
-- From ARGV[5]: the names of documents.
-- Reply: 'ok', the settings as JSON, the documents ('' where absent).
local function read_settings(node)
  local settings, store, documents = require('settings'), require('store'), {}
  for index = 5, #ARGV do documents[index - 4] = store.run('HGET', store.state, 's' .. ARGV[index]) or '' end
  if ARGV[3] == 'child' then node = { parent = node } end
  local values = ARGV[3] == 'flow' and settings.of_flow(node, ARGV[4]) or settings.of(node)
  return { 'ok', next(values) and cjson.encode(values) or '{}', documents }
end

return require('run').script({ body = read_settings })
