-- Single adds share the cost of the frame. While nobody waits, an add that nothing could refuse or merge is only
-- noted down, with its time, and the next call of any other kind files it before doing anything else.
-- The field 'inbox' exists while that is allowed. It holds how many entries are noted, and for which queue.
local binary, call, replay = require('binary'), require('call'), require('replay')

local MOST_ENTRIES = 64

-- Returns whether it took the entry. A caller's first call and a resend need the frame.
local function note(entry)
  local gate = call.stored_inbox
  if not (gate and call.stored_result) or gate:sub(2) ~= call.path then return false end
  if binary.unpack('>I2', call.stored_tree or '\0\0') ~= call.FORMAT then return false end
  local count = gate:byte() + 1
  if count > MOST_ENTRIES or replay.previous() >= call.sequence then return false end
  redis.call('HSET', KEYS[1], 'inbox', string.char(count) .. call.path, 'c' .. call.caller,
    replay.record('ok', 'a', ''), 'I' .. string.char(count), binary.pack('>dc0', call.exact_now, entry))
  return true
end

local function file_entries()
  local incoming, nodes, store, waiting = require('incoming'), require('nodes'), require('store'), require('waiting')
  local node, fields = nodes.get(call.stored_inbox:sub(2)), {}
  require('planting').create_node(node)
  for count = 1, call.stored_inbox:byte() do fields[count] = 'I' .. string.char(count) end
  for _, noted in ipairs(store.run('HMGET', store.state, unpack(fields))) do
    local exact_now, position = binary.unpack('>d', noted)
    waiting.enter((incoming(node, noted, position, exact_now)))
  end
  nodes.count(node, 'added', #fields)
  store.run('HDEL', store.state, unpack(fields))
end

return { note = note, file_entries = file_entries }
