-- Packs and unpacks the fixed-width records. Big-endian numbers sort as bytes, which the indexes rely on.
local present, native = pcall(function() return struct end)
return present and native or require('binary_in_lua')
