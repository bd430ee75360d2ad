-- This call: who sent it, for which queue, at what time, and how much work it has done.
-- ARGV[1]: caller id, sequence number, stand-in clock (or -1), whether pub/sub is sharded. ARGV[2]: the path.
local binary = require('binary')

local caller, sequence, stand_in, sharded = binary.unpack('>c8ddB', ARGV[1])
local time = redis.call('TIME')
local micros = time[1] * 1e6 + time[2]
local exact_now = stand_in >= 0 and stand_in or micros / 1000
local stored = redis.call('HMGET', KEYS[1], 'tree', 'c' .. caller, 'n' .. ARGV[2], 'inbox')

return {
  -- The stored format that these scripts read and write.
  FORMAT = 1,
  path = ARGV[2],
  caller = caller,
  sequence = sequence,
  sharded = sharded == 1,
  micros = micros,
  exact_now = exact_now,
  now = exact_now - exact_now % 1,
  stored_tree = stored[1],
  stored_result = stored[2],
  stored_node = stored[3],
  stored_inbox = stored[4],
  -- Redis's clock may stand still during a script, so work is counted, in rough microseconds. Loops stop when
  -- `work` reaches `budget`, and the script answers 'again'.
  work = 0,
  budget = 5000,
  BYTES_PER_MICROSECOND = 250,
  -- Set by a call that only looks: it must not claim a limit.
  looking = false,
}
