#!lua flags=allow-oom
-- Delete some keys of the generations that are neither live nor being rebuilt.
-- ARGV[2]  a SCAN cursor
-- Returns  the next cursor; '0' at the end
local rebuilding = redis.call('GET', base .. 'rebuild')
local found = redis.call('SCAN', ARGV[2], 'MATCH', base .. '[0-9]*', 'COUNT', 2000)
for _, key in ipairs(found[2]) do
  local generation = string.match(key, '^(%d+):', #base + 1)
  if generation and generation ~= rebuilding and base .. generation .. ':' ~= prefix then
    redis.call('UNLINK', key)
  end
end
return found[1]
