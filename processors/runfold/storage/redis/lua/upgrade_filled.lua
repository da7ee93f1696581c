#!lua flags=allow-oom
-- Record that the caller's generation is whole and delete the rest of the former, unless Redis has gone back.
-- ARGV[2]     the receipt of the upgrade's last commits
-- ARGV[3]     how many commits the caller made on it
-- ARGV[4...]  the former generation's keys
redis.call('DEL', prefix .. 'open-batches')
if redis.call('GETDEL', prefix .. 'receipt:' .. ARGV[2]) == ARGV[3] then
  redis.call('UNLINK', prefix .. 'heard', prefix .. 'unheard', unpack(ARGV, 4))
  redis.call('SET', prefix .. 'upgraded', 1) -- Its facts were made by former rules, which a rebuild allows for.
  redis.call('HSET', format_key, 'filled', 1)
end
