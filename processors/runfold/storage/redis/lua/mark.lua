#!lua flags=allow-oom
-- Stamp some names with Redis's time, and drop the stamps that are too old to matter.
-- ARGV[2]     the sorted set of stamps
-- ARGV[3]     for how many seconds a stamp is kept
-- ARGV[4...]  the names
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
for at = 4, #ARGV do
  redis.call('ZADD', ARGV[2], now, ARGV[at])
end
redis.call('ZREMRANGEBYSCORE', ARGV[2], '-inf', now - ARGV[3])
