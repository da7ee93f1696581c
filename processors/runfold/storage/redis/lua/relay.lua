#!lua flags=allow-oom
-- Take, renew or give up the relay's lease, and move its position.
-- ARGV[2]  the caller's token
-- ARGV[3]  the lease, in milliseconds; '0' gives it up
-- ARGV[4]  for how many seconds to remember that this store has workers
-- ARGV[5]  the cursor that the caller copied from, or ''
-- ARGV[6]  the cursor that it copied to
-- Returns  the position, or nil if the caller does not hold the lease
local lease = base .. 'relay-lease'
if (redis.call('GET', lease) or ARGV[2]) ~= ARGV[2] then
  return nil
end
if ARGV[3] == '0' then
  redis.call('DEL', lease)
  return nil
end
redis.call('SET', lease, ARGV[2], 'PX', ARGV[3])
redis.call('SET', base .. 'has-workers', '', 'EX', ARGV[4])

local position = redis.call('HGET', meta, 'relayed') or '0'
if position == ARGV[5] then
  -- What was copied may be in a tail that Redis has lost since. Then other changes have its sequence numbers.
  local sequence, nonce = string.match(ARGV[6], '^(%d+)-(%d+)$')
  local entry = redis.call('XRANGE', base .. 'feed', sequence, '+', 'COUNT', 1)[1]
  if entry and string.match(entry[1], '%d+$') == nonce then
    position = ARGV[6]
    redis.call('HSET', meta, 'relayed', position)
  end
end
return position
