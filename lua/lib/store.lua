-- The tree's keys (docs/storage.md), and the only way to them.
-- Writes of one kind to one key are gathered into one command; a read of that key sends them first.
local redis_call, unpack = redis.call, unpack
local pending, sizes = {}, {}

local MOST_ARGUMENTS = 2000
local PAST_ANY_SUFFIX = '\255\255\255\255\255\255\255\255'

local function write(name, key, first, second)
  local command, size = pending[key], sizes[key]
  if command and command[1] == name and size < MOST_ARGUMENTS then
    command[size + 1], command[size + 2] = first, second
  else
    if command then redis_call(unpack(command, 1, size)) end
    pending[key], size = { name, key, first, second }, 2
  end
  sizes[key] = size + (second and 2 or 1)
end

-- Runs a command now, after the gathered writes to its key.
local function run(name, key, ...)
  local command = pending[key]
  if command then
    pending[key] = false
    redis_call(unpack(command, 1, sizes[key]))
  end
  return redis_call(name, key, ...)
end

local function flush()
  for key, command in pairs(pending) do
    if command then redis_call(unpack(command, 1, sizes[key])) end
  end
  pending = {}
end

-- The bounds of the members of an index that start with `prefix`, and come after `after` if that is given.
local function bounds(prefix, after)
  return after and '(' .. after or '[' .. prefix, '(' .. prefix .. PAST_ANY_SUFFIX
end

local function range(key, prefix, limit, after)
  local from, to = bounds(prefix, after)
  return run('ZRANGEBYLEX', key, from, to, 'LIMIT', '0', limit)
end

return {
  state = KEYS[1], items = KEYS[2], waiting = KEYS[3], awake = KEYS[4], catalog = KEYS[5],
  leases = KEYS[6], timers = KEYS[7], chores = KEYS[8], alarms = KEYS[9],
  write = write, run = run, flush = flush, bounds = bounds, range = range,
}
