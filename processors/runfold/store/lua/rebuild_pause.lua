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
return redis.call('SCARD', prefix .. 'open-batches')
