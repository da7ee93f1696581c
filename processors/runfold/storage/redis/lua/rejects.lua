#!lua
-- Keep rejects, and drop the oldest. A reject that is already kept is counted, and becomes the newest.
-- ARGV[2]     how many to keep
-- ARGV[3]     a receipt to count this call on, or ''
-- ARGV[4]     for how many seconds to keep a payload
-- ARGV[5...]  for each: its id, the id of this delivery or '', the time, the record, whether a payload follows, the payload
local order, records, counts = base .. 'rejects', base .. 'reject-records', base .. 'reject-counts'
local deliveries, payload_of = base .. 'reject-deliveries', base .. 'reject-payload:'
for at = 5, #ARGV, 6 do
  local id, delivery, time, record, has_payload, payload = unpack(ARGV, at, at + 5)
  -- A batch that is folded again after a crash brings the same deliveries, which are not new tries.
  if delivery == '' or redis.call('ZADD', deliveries, 'NX', time, delivery) == 1 then
    redis.call('HINCRBY', meta, 'rejects', redis.call('ZADD', order, 'GT', time, id))
    redis.call('HSET', records, id, record)
    redis.call('HINCRBY', counts, id, 1)
    if has_payload == '1' then
      redis.call('SET', payload_of .. id, payload, 'EX', ARGV[4])
    end
  end
end
redis.call('ZREMRANGEBYRANK', deliveries, 0, -1 - ARGV[2])
for _, id in ipairs(redis.call('ZRANGE', order, 0, -1 - ARGV[2])) do
  redis.call('ZREM', order, id)
  redis.call('HDEL', records, id)
  redis.call('HDEL', counts, id)
  redis.call('DEL', payload_of .. id)
end
count_on_receipt(ARGV[3])
