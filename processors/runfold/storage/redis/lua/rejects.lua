#!lua
-- Keep rejects, dropping the oldest. One that is already kept stays as it is.
-- ARGV[2]     how many to keep
-- ARGV[3]     a receipt to count this call on, or ''
-- ARGV[4...]  for each: id, time, record, payload
local order, records, payloads = base .. 'rejects', base .. 'reject-records', base .. 'reject-payloads'
for at = 4, #ARGV, 4 do
  if redis.call('ZADD', order, 'NX', ARGV[at + 1], ARGV[at]) == 1 then
    redis.call('HSET', records, ARGV[at], ARGV[at + 2])
    redis.call('HSET', payloads, ARGV[at], ARGV[at + 3])
    redis.call('HINCRBY', meta, 'rejects', 1)
  end
end
local oldest = redis.call('ZRANGE', order, 0, -1 - ARGV[2])
call_with_all('ZREM', order, oldest, 1, #oldest)
call_with_all('HDEL', records, oldest, 1, #oldest)
call_with_all('HDEL', payloads, oldest, 1, #oldest)
count_on_receipt(ARGV[3])
