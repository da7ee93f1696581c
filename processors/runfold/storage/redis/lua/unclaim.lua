#!lua flags=allow-oom
-- End a round that was cut short through no fault of its dirty keys.
-- ARGV[2]  the round's token
-- ARGV[3]  the name of its try, which is not to count against them
if holds('round', ARGV[2]) then
  revoke('round')
  redis.call('SREM', prefix .. 'tries', ARGV[3])
end
