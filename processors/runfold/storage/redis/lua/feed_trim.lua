#!lua flags=allow-oom
-- Drop the oldest feed entries.
-- ARGV[2]  the greatest sequence number to drop
local last = redis.call('XREVRANGE', base .. 'feed', ARGV[2], '-', 'COUNT', 1)[1]
if last then
  redis.call('XTRIM', base .. 'feed', 'MINID', last[1])
  redis.call('XDEL', base .. 'feed', last[1])
  redis.call('HSET', meta, 'feed_trimmed', last[1])
end
