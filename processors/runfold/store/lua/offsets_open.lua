#!lua
-- Open a batch's receipt. It is refused when Redis is full, and lost with any later loss of Redis's tail.
-- ARGV[2]  the receipt
redis.call('SET', prefix .. 'receipt:' .. ARGV[2], 0, 'EX', 3600)
