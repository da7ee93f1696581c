#!lua flags=allow-oom
-- Make an empty generation the live one, as a wipe would.
-- ARGV[2]  the empty generation
-- ARGV[3]  the token of the cold tier that was found to be lost
-- ARGV[4]  the token of the rebuild's lease
-- ARGV[5]  the dirty key for the policies, which stay
if holds('rebuild', ARGV[4]) and cold_tier()[3] == ARGV[3] then
  redis.call('SADD', base .. ARGV[2] .. ':dirty', ARGV[5])
  redis.call('HSET', meta, 'generation', ARGV[2])
end
