#!lua
-- Keep facts that must wait for the archive, or drop those that have since been committed.
-- ARGV[2]     'add' or 'drop'
-- ARGV[3]     the batch's receipt, or ''
-- ARGV[4]     how many commits the caller has made on it. Nothing is dropped if Redis has lost one
-- ARGV[5...]  the facts
if ARGV[2] == 'add' then
  call_with_all('SADD', prefix .. 'waiting', ARGV, 5, #ARGV)
  count_on_receipt(ARGV[3])
elseif redis.call('GET', prefix .. 'receipt:' .. ARGV[3]) == ARGV[4] then
  call_with_all('SREM', prefix .. 'waiting', ARGV, 5, #ARGV)
end
