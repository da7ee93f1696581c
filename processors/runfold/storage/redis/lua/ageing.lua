#!lua flags=allow-oom
-- Note how a pass of ageing ended.
-- ARGV[2...]  fields and values. `trouble` is cleared unless it is among them
redis.call('HDEL', prefix .. 'ageing', 'trouble')
redis.call('HSET', prefix .. 'ageing', unpack(ARGV, 2))
