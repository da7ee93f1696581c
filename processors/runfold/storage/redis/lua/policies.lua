#!lua
-- Replace the policies, unless the store's are newer, and have all that they may touch judged again.
-- ARGV[2]  the policy file
-- ARGV[3]  the dirty key for that
-- ARGV[4]  the version of a copy, or '' for a file that is being applied
local stored = redis.call('HMGET', meta, 'policies', 'policies_version')
local stored_version, version = tonumber(stored[2] or 0), tonumber(ARGV[4])
if not version then
  local now = redis.call('TIME')
  version = math.max(now[1] * 1000000 + now[2], stored_version + 1)
elseif version < stored_version or (version == stored_version and ARGV[2] == stored[1]) then
  return
end
redis.call('HSET', meta, 'policies', ARGV[2], 'policies_version', string.format('%.0f', version))
redis.call('SADD', prefix .. 'dirty', ARGV[3])
