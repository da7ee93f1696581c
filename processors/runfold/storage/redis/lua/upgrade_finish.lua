#!lua flags=allow-oom
-- Make the caller's generation the live one and let everyone in, unless Redis has gone back to before it was filled.
if redis.call('HDEL', format_key, 'filled') == 1 then
  redis.call('HSET', meta, 'generation', own_generation)
  if redis.call('HGET', format_key, 'former_format') == '1' then
    redis.call('HSET', meta, 'outcomes_after', redis.call('HGET', meta, 'feed_head') or '0')
  end
  redis.call('HDEL', format_key, 'upgrader', 'former_format', 'began_at')
end
revoke('upgrade')
