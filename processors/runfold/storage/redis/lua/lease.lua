#!lua flags=allow-oom
-- Extend a derivation round's lease, or give it up.
-- ARGV[2]  the round's token
-- ARGV[3]  milliseconds; '0' gives it up
-- ARGV[4]  if given, the name of a try that is not to count against its dirty keys
-- Returns  1 if the round is still the current one
if redis.call('GET', prefix .. 'round') ~= ARGV[2] then
  return 0
end
if ARGV[3] == '0' then
  redis.call('DEL', prefix .. 'lease')
else
  redis.call('SET', prefix .. 'lease', ARGV[2], 'PX', ARGV[3])
end
if ARGV[4] then
  redis.call('SREM', prefix .. 'tries', ARGV[4])
end
return 1
