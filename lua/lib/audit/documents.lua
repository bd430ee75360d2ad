-- Settings documents as a scan of `state` meets them (write_settings.lua).
local documents = {}

-- The path in a document's name, and what follows it.
function documents.split(name)
  local path, suffix = name:match('^([^%z\2]*)(.*)$')
  if suffix == '' and path:sub(-2) == '.*' then return path:sub(1, -3), '.*' end
  return path, suffix
end

function documents.is_readable(text)
  return text:sub(1, 1) == '{' and (pcall(cjson.decode, text))
end

return documents
