#!lua
-- Start a derivation round, and take its lease.
-- Keys go from `dirty` to `pass`, a whole set at a time, and from there to `claimed`, where they stay until a round
-- commits. While `pass` is too large for one round, rounds leave in `later` the keys that many others lead to, each scored
-- with its turn. Those end the pass, in that order, and so are derived once.
-- `tries` names the rounds that have had the claimed keys. Dirty keys that fail too often go on to
--   `suspects`  each scored with the most that may share its next round, which halves at each failure; then, alone, to
--   `aside`     scored with when it got there, and `retries`, scored with when it is tried again.
-- Two more sets let a key leave that order:
--   `urgent`    copies of dirty keys that join the very next round, however long the pass
--   `parked`    keys that need a database that is away, each scored with when it is tried again
-- ARGV[2]  a new token
-- ARGV[3]  the name of this try. An earlier try of the same name does not count as a failure
-- ARGV[4]  the lease, in milliseconds. Each failure adds as much again
-- ARGV[5]  the most dirty keys to claim
-- ARGV[6]  a time such that every event published before it has been folded, or ''
-- ARGV[7]  the shortest wait of a dirty key that is set aside, in seconds
-- ARGV[8]  '1' if more of a backlog is yet to be folded, so that the keys in `later` stay there
-- Returns  nil if another round is under way; else {the keys, the lease, the watermark for alarms or nil, the policies,
--          a dirty key that has just been set aside or nil, the earliest turn that this pass has left or nil}
local TRIES_TOGETHER, TRIES_ALONE, LONGEST_WAIT = 2, 4, 3600
local call = redis.call
local dirty, pass, claimed, tries = prefix .. 'dirty', prefix .. 'pass', prefix .. 'claimed', prefix .. 'tries'
local later, more_to_come = prefix .. 'later', ARGV[8] == '1'
local turn_left = more_to_come and 0
local urgent, parked = prefix .. 'urgent', prefix .. 'parked'
local suspects, aside, retries = prefix .. 'suspects', prefix .. 'aside', prefix .. 'retries'
if is_taken('round') then
  return nil
end
local most, folded_to, now = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(call('TIME')[1])
local state = call('HMGET', prefix .. 'rounds', 'pass_folded_to', 'derived_to', 'last_taken')
local pass_folded_to, derived_to, last_taken = tonumber(state[1]), tonumber(state[2]), state[3]

local function claim(dirty_keys)
  call_with_all('SADD', claimed, dirty_keys, 1, #dirty_keys)
  return #dirty_keys > 0
end

-- Take away a claim that has failed too often. Return the dirty key if it is newly set aside.
local function give_up_failing()
  call('SREM', tries, ARGV[3])
  local failures, dirty_keys = call('SCARD', tries), call('SMEMBERS', claimed)
  if #dirty_keys == 0 then
    return false
  end
  local aside_since = tonumber(call('ZSCORE', aside, dirty_keys[1]))
  local is_known = aside_since or #dirty_keys > 1 and call('ZSCORE', suspects, dirty_keys[1])
  if failures < (is_known and 1 or #dirty_keys > 1 and TRIES_TOGETHER or TRIES_ALONE) then
    return false
  end
  call('DEL', claimed, tries)
  revoke('round')
  if #dirty_keys > 1 then
    for _, dirty_key in ipairs(dirty_keys) do
      call('ZADD', suspects, math.ceil(#dirty_keys / 2), dirty_key)
    end
    return false
  end
  local wait = math.min(math.max(now - (aside_since or now), tonumber(ARGV[7])), LONGEST_WAIT)
  call('ZREM', suspects, dirty_keys[1])
  call('ZADD', aside, 'NX', now, dirty_keys[1])
  call('ZADD', retries, now + wait, dirty_keys[1])
  return not aside_since and dirty_keys[1]
end

-- The largest group goes first, since it frees the most dirty keys.
local function claim_failed()
  local size = call('ZRANGE', suspects, -1, -1, 'WITHSCORES')[2]
  return size and claim(call('ZRANGE', suspects, size, size, 'BYSCORE', 'LIMIT', 0, size))
    or claim(call('ZRANGE', retries, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1))
end

-- A dirty key that has failed will be derived from the newest facts anyway, so it must not spoil another round.
local function claim_fresh()
  local failed = call('ZUNION', 2, suspects, aside)
  call_with_all('SREM', dirty, failed, 1, #failed)
  call_with_all('SREM', pass, failed, 1, #failed)
  local none_later = call('EXISTS', later) == 0
  if call('EXISTS', pass) == 0 and (more_to_come or none_later) then
    local has_new = call('EXISTS', dirty) == 1
    if none_later and call('EXISTS', suspects) == 0 then
      derived_to = not has_new and folded_to or pass_folded_to or derived_to
    end
    if has_new then
      call('RENAME', dirty, pass)
      call('HINCRBY', prefix .. 'rounds', 'passes', none_later and 1 or 0) -- Otherwise the last pass goes on.
      pass_folded_to = folded_to
    end
  end
  if call('SCARD', pass) > most then
    claim(call('SPOP', pass, most))
    turn_left = 0
  else
    local room = most - call('SCARD', pass)
    if room < most then
      call('RENAME', pass, claimed)
    end
    if not more_to_come and call('EXISTS', later) == 1 then
      if room > 0 and claim(call('ZRANGE', later, 0, room - 1)) then
        call('ZREMRANGEBYRANK', later, 0, room - 1)
      end
      turn_left = tonumber(call('ZRANGE', later, 0, 0, 'WITHSCORES')[2]) or false
    end
  end
  local first = call('SPOP', urgent, most)
  if claim(first) then
    call_with_all('SREM', dirty, first, 1, #first)
    call_with_all('SREM', pass, first, 1, #first)
  end
  claim(call('ZRANGE', parked, '-inf', now, 'BYSCORE', 'LIMIT', 0, most))
  if folded_to and derived_to then
    local watermark = string.format('%d', math.min(folded_to, derived_to))
    local due, parked_count = {}, call('ZCARD', parked)
    local limit = most + #failed + parked_count
    for _, alarm in ipairs(call('ZRANGE', prefix .. 'deadlines', '-inf', watermark, 'BYSCORE', 'LIMIT', 0, limit)) do
      due[#due + 1] = (parked_count == 0 or not call('ZSCORE', parked, alarm)) and alarm or nil
    end
    if claim(due) then
      turn_left = false -- An alarm must not wait for this pass too.
      claim(call('ZRANGE', parked, 0, most)) -- One of these may be what would clear it.
    end
  end
  call_with_all('SREM', claimed, failed, 1, #failed)
  return call('EXISTS', claimed) == 1
end

local set_aside = give_up_failing()
if call('EXISTS', claimed) == 0 then
  -- Fresh dirty keys and failed ones take turns.
  last_taken = last_taken == 'fresh' and claim_failed() and 'failed'
    or claim_fresh() and 'fresh'
    or claim_failed() and 'failed'
end

local function text(time)
  return time and string.format('%d', time) or ''
end

-- An idle store is not written to, unless someone waits for the watermark.
local dirty_keys, lease = call('SMEMBERS', claimed), 0
if #dirty_keys > 0 then
  call('SADD', tries, ARGV[3])
  lease = ARGV[4] * call('SCARD', tries)
  grant('round', ARGV[2], lease)
  call('SET', prefix .. 'waiting-since', now, 'NX')
  call('HSET', prefix .. 'rounds', 'pass_folded_to', text(pass_folded_to), 'derived_to', text(derived_to),
    'last_taken', last_taken or '')
else
  call('DEL', prefix .. 'waiting-since')
  if folded_to and derived_to == folded_to and call('EXISTS', base .. 'watermark-wanted') == 1 then
    call('HSET', prefix .. 'rounds', 'pass_folded_to', text(folded_to), 'derived_to', text(folded_to))
  end
end
local watermark = folded_to and derived_to and math.min(folded_to, derived_to) or false
return {dirty_keys, lease, watermark, call('HGET', meta, 'policies') or '', set_aside, turn_left}
