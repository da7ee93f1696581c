#!lua
-- Start a derivation round. `round` fences out any earlier one; `lease` only keeps others from wasting work.
-- Claimed marks stay in Redis until the round commits, so the next round inherits those of one that crashed.
-- ARGV[2]  a new token
-- ARGV[3]  the lease, in milliseconds
-- ARGV[4]  the most marks to claim
-- ARGV[5]  the horizon, or '': deadlines up to it are claimed too, once no other mark is left waiting
-- Returns  nil if another round is under way; else {1 if no mark was left waiting, the policies, the marks}
local dirty, claimed, most = prefix .. 'dirty', prefix .. 'claimed', tonumber(ARGV[4])
if redis.call('EXISTS', prefix .. 'lease') == 1 then
  return nil
end

if redis.call('EXISTS', claimed) == 0 then
  local waiting = redis.call('SCARD', dirty)
  if waiting > most then
    local taken = redis.call('SPOP', dirty, most)
    call_with_all('SADD', claimed, taken, 1, #taken)
  elseif waiting > 0 then
    redis.call('RENAME', dirty, claimed)
  end
end
local drained = 1 - redis.call('EXISTS', dirty)
if drained == 1 and ARGV[5] ~= '' then
  local due = redis.call('ZRANGE', prefix .. 'deadlines', '-inf', ARGV[5], 'BYSCORE', 'LIMIT', 0, most)
  call_with_all('SADD', claimed, due, 1, #due)
end

local marks = redis.call('SMEMBERS', claimed)
if #marks > 0 then
  redis.call('SET', prefix .. 'round', ARGV[2])
  redis.call('SET', prefix .. 'lease', ARGV[2], 'PX', ARGV[3])
end
return {drained, redis.call('HGET', meta, 'policies') or '', marks}
