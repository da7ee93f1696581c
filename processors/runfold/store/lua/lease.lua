#!lua flags=allow-oom
-- Extend a derivation round's lease, or give it up.
-- ARGV[2]  the round's token
-- ARGV[3]  milliseconds; '0' gives it up
-- Returns  1 if the round is still the current one
if redis.call('GET', prefix .. 'round') ~= ARGV[2] then
  return 0
end
if ARGV[3] == '0' then
  redis.call('DEL', prefix .. 'lease')
else
  redis.call('SET', prefix .. 'lease', ARGV[2], 'PX', ARGV[3])
end
return 1
