#!lua flags=allow-oom
-- Take, renew or give up a lease.
-- ARGV[2]  'take', 'seize' (even from a live holder), 'renew' or 'give up'
-- ARGV[3]  its name
-- ARGV[4]  the caller's token
-- ARGV[5]  for how many milliseconds nobody else may take it
-- Returns  1, or 0 if it is not the caller's to have
local action, name, token, milliseconds = unpack(ARGV, 2)
if not (holds(name, token) or action == 'seize' or action == 'take' and not is_taken(name)) then
  return 0
end
if action ~= 'give up' then
  grant(name, token, milliseconds)
elseif milliseconds ~= '0' then
  grant(name, 'nobody', milliseconds)
else
  revoke(name)
end
return 1
