#!lua flags=no-writes
-- How derivation is doing. claim.lua explains the keys.
-- ARGV[2]  the most dirty keys to name
-- Returns  {how many dirty keys keep failing, the seconds for which dirty keys have waited with no round committed,
--          1 if a round is under way, the dirty keys that have been set aside longest, how many are parked}
local call = redis.call
local failing = call('ZCARD', prefix .. 'suspects')
if failing == 0 and call('SCARD', prefix .. 'tries') > 2 then
  failing = call('SCARD', prefix .. 'claimed')
end
local now = call('TIME')[1]
return {
  failing,
  now - (call('GET', prefix .. 'waiting-since') or now),
  is_taken('round') and 1 or 0,
  call('ZRANGE', prefix .. 'aside', 0, ARGV[2] - 1),
  call('ZCARD', prefix .. 'parked'),
}
