#!lua
-- Move an offset to where its partition now starts, unless another worker has moved it first.
-- ARGV[2]  the topic's id
-- ARGV[3]  the partition
-- ARGV[4]  the offset that the caller saw
-- ARGV[5]  the new offset
-- ARGV[6]  a record of the gap that this leaves, or ''
-- Returns  1 if it moved
local GAPS_KEPT = 100
local offsets = prefix .. 'offsets:' .. ARGV[2]
if (redis.call('HGET', offsets, ARGV[3]) or '0') ~= ARGV[4] then
  return 0
end
if ARGV[6] ~= '' then
  redis.call('LPUSH', prefix .. 'gaps', ARGV[6])
  redis.call('LTRIM', prefix .. 'gaps', 0, GAPS_KEPT - 1)
  redis.call('INCRBY', prefix .. 'expired', ARGV[5] - ARGV[4])
  redis.call('HSET', base .. 'losses', ARGV[6], ARGV[2]) -- A rebuild keeps this: see losses.py.
end
redis.call('HSET', offsets, ARGV[3], ARGV[5])
return 1
