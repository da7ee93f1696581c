#!lua flags=no-writes
-- Find the shared indexes, which no record leads to.
-- ARGV[2]  a SCAN cursor
-- Returns  {the next cursor, some names without the prefix}
local found = redis.call('SCAN', ARGV[2], 'MATCH', prefix .. '^*', 'COUNT', 5000)
for number, key in ipairs(found[2]) do
  found[2][number] = string.sub(key, #prefix + 1)
end
return found
