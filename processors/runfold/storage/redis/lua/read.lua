#!lua flags=no-writes
-- Many reads in one round trip.
-- ARGV[2]  a MessagePack list of commands, each with its key second and without the prefix
-- Returns  each reply, in order
local call, replies = redis.call, cmsgpack.unpack(ARGV[2])
for number, command in ipairs(replies) do
  command[2] = prefix .. command[2]
  if command[1] == 'ZRANGEBYLEX' then
    -- No UTF-8 text holds the byte FF, so this bound follows all that start with the given one.
    command[4] = command[4] .. '\255'
  end
  replies[number] = call(unpack(command))
end
return replies
