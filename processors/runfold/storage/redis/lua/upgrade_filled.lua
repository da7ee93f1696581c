#!lua flags=allow-oom
-- Record that the caller's generation is whole and delete the rest of the former, unless Redis has gone back and
-- holds former facts again.
-- ARGV[2]     how many of the keys that follow are tables of facts
-- ARGV[3...]  the former generation's keys
if redis.call('EXISTS', unpack(ARGV, 3, 2 + ARGV[2])) == 0 then
  redis.call('UNLINK', unpack(ARGV, 3))
  redis.call('HSET', format_key, 'filled', 1)
end
