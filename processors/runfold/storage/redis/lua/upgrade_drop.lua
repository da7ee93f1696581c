#!lua flags=allow-oom
-- Close a receipt, and delete the former records that its commits replaced, unless Redis has lost one of those.
-- ARGV[2]     the receipt
-- ARGV[3]     how many commits the caller made on it
-- ARGV[4]     the former generation's hash or set
-- ARGV[5]     how many of the arguments that follow are its records' keys
-- ARGV[6...]  those keys, and then what the records say was announced, for the list `heard`
redis.call('SREM', prefix .. 'open-batches', ARGV[2])
if redis.call('GETDEL', prefix .. 'receipt:' .. ARGV[2]) == ARGV[3] then
  local last_key = 5 + ARGV[5]
  call_with_all(redis.call('TYPE', ARGV[4]).ok == 'set' and 'SREM' or 'HDEL', ARGV[4], ARGV, 6, last_key)
  call_with_all('RPUSH', prefix .. 'heard', ARGV, last_key + 1, #ARGV)
end
