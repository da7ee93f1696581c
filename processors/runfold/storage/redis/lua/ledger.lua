#!lua flags=allow-oom
-- Edit a ledger, unless it has gone back: the edits would then make a part of it pass for the whole.
-- ARGV[2]     its key
-- ARGV[3]     the revision that the edits are made to
-- ARGV[4]     how many keys to delete
-- ARGV[5...]  those keys, and then each key to set with its text
-- Returns     1 if it was edited
if tonumber(redis.call('HGET', ARGV[2], 'revision') or -1) < tonumber(ARGV[3]) then
  return 0
end
local last_deleted = 4 + ARGV[4]
call_with_all('HDEL', ARGV[2], ARGV, 5, last_deleted)
call_with_all('HSET', ARGV[2], ARGV, last_deleted + 1, #ARGV)
return 1
