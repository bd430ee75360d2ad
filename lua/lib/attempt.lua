-- `pcall` for reading what may be damaged. A command that the ACL forbids is no sign of damage, so that error goes on.
local function judge(works, ...)
  local cause = not works and (...)
  cause = tostring(type(cause) == 'table' and cause.err or cause)
  if cause:find('ACL failure') or cause:find('user executing the script') then error((...), 0) end
  return works, ...
end

return function(...)
  return judge(pcall(...))
end
