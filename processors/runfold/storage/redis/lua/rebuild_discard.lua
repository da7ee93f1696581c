#!lua flags=allow-oom
-- Delete some keys of the generations that are not live.
-- ARGV[2]  a SCAN cursor
-- ARGV[3]  the token of the rebuild's lease
-- Returns  the next cursor; '0' at the end, or if another rebuild has taken over
if not holds('rebuild', ARGV[3]) then
  return '0'
end
local found = redis.call('SCAN', ARGV[2], 'MATCH', base .. '[0-9]*', 'COUNT', 2000)
for _, key in ipairs(found[2]) do
  local generation = string.match(key, '^(%d+):', #base + 1)
  if generation and base .. generation .. ':' ~= prefix then
    redis.call('UNLINK', key)
  end
end
return found[1]
