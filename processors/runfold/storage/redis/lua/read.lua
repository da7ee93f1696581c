#!lua flags=no-writes
-- Many reads in one round trip.
-- ARGV[2]  a MessagePack list of commands, each with its key second and without the prefix
-- Returns  each reply, in order
local call, replies = redis.call, cmsgpack.unpack(ARGV[2])
for number, command in ipairs(replies) do
  command[2] = prefix .. command[2]
  replies[number] = call(unpack(command))
end
return replies
