#!lua flags=allow-oom
-- Begin an upgrade, or take over one whose process has gone. From here on the prelude lets in only the new token.
-- ARGV[2]  the new format
-- ARGV[3]  a new token
-- ARGV[4]  the lease, in milliseconds
-- ARGV[5]  the time
-- Returns  nil if another process has the lease; else {the former format, the live generation, when the upgrade began}
if is_taken('upgrade') then
  return nil
end
grant('upgrade', ARGV[3], ARGV[4])
redis.call('HSET', format_key, 'format', ARGV[2], 'upgrader', ARGV[3])
redis.call('HSETNX', format_key, 'former_format', own_format)
redis.call('HSETNX', format_key, 'began_at', ARGV[5])
local upgrade = redis.call('HMGET', format_key, 'former_format', 'began_at')
return {upgrade[1], redis.call('HGET', meta, 'generation') or '0', upgrade[2]}
