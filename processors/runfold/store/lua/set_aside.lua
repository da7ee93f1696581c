#!lua
-- Record a mark whose derivation crashes, and stop its deadline from waking it again.
-- ARGV[2]  the mark
-- ARGV[3]  the reason
redis.call('HSET', prefix .. 'set-aside', ARGV[2], ARGV[3])
redis.call('ZREM', prefix .. 'deadlines', ARGV[2])
