#!lua
-- Keep workers from starting batches in the live generation, and optionally from deriving in it.
-- ARGV[2]  for how many milliseconds; '0' lets them go on
-- ARGV[3]  '1' to stop derivation too, fencing out any round under way
-- Returns  the number of batches that are still open
if ARGV[2] == '0' then
  redis.call('DEL', prefix .. 'paused')
  return 0
end
redis.call('SET', prefix .. 'paused', '', 'PX', ARGV[2])
if ARGV[3] == '1' then
  redis.call('DEL', prefix .. 'round')
  redis.call('SET', prefix .. 'lease', '', 'PX', ARGV[2])
end
-- Each commit renews its receipt for an hour. A batch that has been still for 15 seconds is a dead worker's.
for _, batch in ipairs(redis.call('SMEMBERS', prefix .. 'open-batches')) do
  if redis.call('TTL', prefix .. 'receipt:' .. batch) < 3600 - 15 then
    redis.call('SREM', prefix .. 'open-batches', batch)
  end
end
return redis.call('SCARD', prefix .. 'open-batches')
