#!lua flags=no-writes
-- Read the stamps that mark.lua made.
-- ARGV[2]  the sorted set of stamps
-- Returns  each name, followed by the milliseconds since it was stamped
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local stamps = redis.call('ZRANGE', ARGV[2], 0, -1, 'WITHSCORES')
for at = 2, #stamps, 2 do
  stamps[at] = math.floor(1000 * (now - stamps[at]))
end
return stamps
