#!lua flags=allow-oom
-- Hand the former generation's offsets and gaps to the caller's, and delete some keys of all other generations.
-- ARGV[2]     a SCAN cursor
-- ARGV[3]     the former generation
-- ARGV[4...]  its keys to leave, without their prefix
-- Returns     {the next cursor, how many keys went}
local root, left, gone = string.sub(format_key, 1, -5), {}, 0
for at = 4, #ARGV do
  left[base .. ARGV[3] .. ':' .. ARGV[at]] = true
end
local found = redis.call('SCAN', ARGV[2], 'MATCH', root .. '*', 'COUNT', 2000)
for _, key in ipairs(found[2]) do
  -- Format 1's generations lie directly under the root.
  local start = string.sub(key, 1, #base) == base and base or root
  local generation, name = string.match(key, '^(%d+):(.*)', #start + 1)
  if generation and start .. generation .. ':' ~= prefix and not left[key] and redis.call('EXISTS', key) == 1 then
    if generation == ARGV[3] and (name == 'gaps' or name == 'expired' or string.match(name, '^offsets:')) then
      redis.call('RENAME', key, prefix .. name)
    else
      redis.call('UNLINK', key)
    end
    gone = gone + 1
  end
end
return {found[1], gone}
