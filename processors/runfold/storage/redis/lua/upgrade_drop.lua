#!lua flags=allow-oom
-- Close a receipt, and delete the former records that its commits replaced, unless Redis has lost one of those.
-- ARGV[2]     the receipt
-- ARGV[3]     how many commits the caller made on it
-- ARGV[4]     the former table's hash
-- ARGV[5...]  the records' keys
redis.call('SREM', prefix .. 'open-batches', ARGV[2])
if redis.call('GETDEL', prefix .. 'receipt:' .. ARGV[2]) == ARGV[3] then
  call_with_all('HDEL', ARGV[4], ARGV, 5, #ARGV)
end
