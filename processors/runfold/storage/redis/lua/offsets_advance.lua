#!lua flags=allow-oom
-- Close a batch's receipt, and advance the offsets that had reached the batch's start.
-- ARGV[2]     the receipt
-- ARGV[3]     how many commits the caller made on it
-- ARGV[4]     the topic's id
-- ARGV[5...]  for each partition: its number, the offset that the batch was read from, the offset after the batch
-- Returns     1 if all of the batch is held and every offset has passed it, else 0
redis.call('SREM', prefix .. 'open-batches', ARGV[2])
if redis.call('GETDEL', prefix .. 'receipt:' .. ARGV[2]) ~= ARGV[3] then
  return 0
end
local offsets, passed = prefix .. 'offsets:' .. ARGV[4], 1
for at = 5, #ARGV, 3 do
  local stored = tonumber(redis.call('HGET', offsets, ARGV[at]) or 0)
  if stored < tonumber(ARGV[at + 1]) then
    passed = 0
  elseif stored < tonumber(ARGV[at + 2]) then
    redis.call('HSET', offsets, ARGV[at], ARGV[at + 2])
  end
end
return passed
