#!lua flags=allow-oom
-- Returns  the number of batches that are still open
-- Each commit renews its receipt for an hour. A batch that has been still for 15 seconds is a dead worker's.
for _, batch in ipairs(redis.call('SMEMBERS', prefix .. 'open-batches')) do
  if redis.call('TTL', prefix .. 'receipt:' .. batch) < 3600 - 15 then
    redis.call('SREM', prefix .. 'open-batches', batch)
  end
end
return redis.call('SCARD', prefix .. 'open-batches')
