#!lua flags=no-writes
-- Find some of the ledgers' keys. A script is sure to run on the node that has them.
-- ARGV[2]  a SCAN cursor
-- Returns  {the next cursor, the keys}
return redis.call('SCAN', ARGV[2], 'MATCH', base .. 'ledger:*', 'COUNT', 5000)
