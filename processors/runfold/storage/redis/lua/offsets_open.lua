#!lua
-- Open a batch's receipt. It is refused when Redis is full, and lost with any later loss of Redis's tail.
-- ARGV[2]  the receipt
-- Returns  1, or 0 while a rebuild has paused the workers
if is_taken('pause') then
  return 0
end
revoke('pause') -- A rebuild that let it lapse must not switch.
redis.call('SET', prefix .. 'receipt:' .. ARGV[2], 0, 'EX', 3600)
redis.call('SADD', prefix .. 'open-batches', ARGV[2])
return 1
