#!lua flags=allow-oom
-- Plain commands, behind the prelude's checks.
-- ARGV[2...]  for each command: the number of its words, and the words
-- Returns     the reply to the last
local at, reply = 2, nil
while at <= #ARGV do
  local last = at + ARGV[at]
  reply = redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end
return reply
