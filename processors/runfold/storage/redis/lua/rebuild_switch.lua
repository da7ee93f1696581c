#!lua
-- Make a rebuilt generation the live one, if the live one is still paused and both hold the same offsets.
-- ARGV[2]  the rebuilt generation
-- ARGV[3]  the topic's id
-- ARGV[4]  the dirty key for the policies, which may have changed meanwhile
-- Returns  1 if it switched
local rebuilt, offsets = base .. ARGV[2] .. ':', 'offsets:' .. ARGV[3]
if redis.call('EXISTS', prefix .. 'paused') == 0 or redis.call('GET', base .. 'rebuild') ~= ARGV[2] then
  return 0
end
local live = redis.call('HGETALL', prefix .. offsets)
for at = 1, #live, 2 do
  if (redis.call('HGET', rebuilt .. offsets, live[at]) or '0') ~= live[at + 1] then
    return 0
  end
end
redis.call('SADD', rebuilt .. 'dirty', ARGV[4])
redis.call('HSET', meta, 'generation', ARGV[2])
return 1
