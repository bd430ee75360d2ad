-- Changes an item that waits: the rules that merges, updates and follow-ups share.
local call, extras, store, waiting = require('call'), require('extras'), require('store'), require('waiting')

local revision = {}

local function size_of(item)
  return item.extras and item.extras.size or 0
end

local function same_payload(old, given)
  if size_of(old) ~= size_of(given) then return false end
  if given.large_payload then return store.run('HGET', store.items, old.payload) == given.large_payload end
  return old.payload == given.payload
end

-- Gives the item a priority and a ready time. It keeps its place only if both stay.
function revision.move(item, priority, ready)
  if priority ~= item.priority or ready ~= item.ready then
    item.priority, item.ready, item.counter = priority, ready, false
  end
end

-- Wipes the item's past: attempts, error and place. Its ttl runs anew from `ready`.
function revision.start_afresh(item, ready)
  item.attempts, item.ready, item.counter = 0, ready, false
  local fields = item.extras
  if fields then
    fields.error, fields.expiries = '', 0
    if fields.ttl >= 0 then fields.expires = item.ready + math.ceil(fields.ttl) end
  end
end

-- A copy of `old` with the extras that `given` gives, and its payload if `with_payload`. Writes nothing.
function revision.draft(old, given, with_payload)
  local new = {
    node = old.node, id = old.id, lane = old.lane, priority = old.priority, ready = old.ready, counter = old.counter,
    attempts = old.attempts, delayed = old.delayed, extras = old.extras, payload = old.payload,
    follow_up = old.follow_up,
  }
  if given.extras then new.extras = extras.merge(old.extras, given.extras) end
  if with_payload and not same_payload(old, given) then
    new.payload, new.large_payload, new.attempts = given.payload, given.large_payload, 0
    if new.extras then
      new.extras = extras.merge(new.extras)
      new.extras.size, new.extras.error, new.extras.expiries = size_of(given), '', 0
    end
  end
  return new
end

-- A follow-up that comes with no payload is the same work again: it takes what it does not give from `running`.
function revision.inherit(follow_up, running)
  follow_up.payload = running.payload
  if not running.extras then return end
  local given = follow_up.extras or extras.NONE
  local fields = extras.merge(running.extras, given)
  fields.ttl, fields.expires, fields.error, fields.expiries = given.ttl, given.expires, '', 0
  follow_up.extras = fields
  if fields.size == 0 then return end
  follow_up.large_payload = store.run('HGET', store.items, running.payload)
  call.work = call.work + fields.size / call.BYTES_PER_MICROSECOND
end

-- Puts `new` in the stead of `old`.
function revision.apply(old, new)
  local payload_changed = new.large_payload or new.payload ~= old.payload
  if payload_changed then extras.discard_payload(old) end
  if new.counter ~= old.counter or new.extras ~= old.extras then
    waiting.withdraw(old)
    waiting.enter(new)
  elseif payload_changed then
    waiting.save(new)
  end
end

return revision
