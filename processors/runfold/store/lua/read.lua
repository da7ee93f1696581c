#!lua flags=no-writes
-- Many reads in one round trip.
-- ARGV[2...]  for each: the number of arguments after the key, the command, the key without its prefix, the arguments
-- Returns     each reply, in order
local replies, count, at, last = {}, 0, 2, #ARGV
while at <= last do
  local following = at + 3 + ARGV[at]
  count = count + 1
  replies[count] = redis.call(ARGV[at + 1], prefix .. ARGV[at + 2], unpack(ARGV, at + 3, following - 1))
  at = following
end
return replies
