#!lua
-- Replace the policies, and have all that they may touch judged again.
-- ARGV[2]  the policy file
-- ARGV[3]  the dirty key for that
redis.call('HSET', meta, 'policies', ARGV[2])
redis.call('SADD', prefix .. 'dirty', ARGV[3])
