#!lua flags=allow-oom
-- Move the relay's position.
-- ARGV[2]  the token of the relay's lease
-- ARGV[3]  for how many seconds to remember that this store has workers
-- ARGV[4]  the cursor that the caller copied from, or ''
-- ARGV[5]  the cursor that it copied to
-- Returns  the position, or nil if the caller does not hold the lease
if not holds('relay', ARGV[2]) then
  return nil
end
redis.call('SET', base .. 'has-workers', '', 'EX', ARGV[3])

local position = redis.call('HGET', meta, 'relayed') or '0'
if position == ARGV[4] then
  -- What was copied may be in a tail that Redis has lost since. Then other changes have its sequence numbers.
  local sequence, nonce = string.match(ARGV[5], '^(%d+)-(%d+)$')
  local entry = redis.call('XRANGE', base .. 'feed', sequence, '+', 'COUNT', 1)[1]
  if entry and string.match(entry[1], '%d+$') == nonce then
    position = ARGV[5]
    redis.call('HSET', meta, 'relayed', position)
  end
end
return position
