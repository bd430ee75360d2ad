-- Draws that depend only on the call's id, and leave alone the generator that all scripts share.
local call = require('call')

local MODULUS = 2 ^ 31 - 1
local seed = 1 + tonumber(redis.sha1hex(call.caller .. call.sequence):sub(1, 7), 16)

local function successor(state)
  return state * 48271 % MODULUS
end

local function fraction()
  seed = successor(seed)
  return seed / MODULUS
end

return { successor = successor, fraction = fraction }
