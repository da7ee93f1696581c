#!lua flags=allow-oom
-- Take, renew or give up the duty of sending alerts under some names: all of them, or none.
-- The hash `senders` has, for each name, `<token> <digest of its rule and destination>`. A token is Redis's time when
-- its process took the duty, so a later holder has a higher one. One that was given up has no digest.
-- ARGV[2]     'take', 'renew' or 'give up'
-- ARGV[3]     the caller's token, unless it is taking the duty
-- ARGV[4]     the seconds for which a holder keeps the duty without renewing it
-- ARGV[5]     the sorted set that stamps each name at each renewal, as mark.lua does
-- ARGV[6...]  each name, followed by its digest
-- Returns     the caller's token, or nil if the duty is another's
local action, token, term, stamps = ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
local senders, time = base .. 'senders', redis.call('TIME')
local now = time[1] + time[2] / 1e6
if action == 'take' then
  token = string.format('%d%06d', time[1], time[2])
end
for at = 6, #ARGV, 2 do
  local holder, digest = string.match(redis.call('HGET', senders, ARGV[at]) or '0 ', '^(%d+) (.*)$')
  if action == 'take' then
    if digest ~= '' and now - (redis.call('ZSCORE', stamps, ARGV[at]) or 0) < term then
      return nil
    end
  elseif tonumber(holder) > tonumber(token) then -- A lower one, or none, only shows that Redis has gone back.
    return nil
  end
end
for at = 6, #ARGV, 2 do
  redis.call('HSET', senders, ARGV[at], token .. ' ' .. (action == 'give up' and '' or ARGV[at + 1]))
  redis.call('ZADD', stamps, now, ARGV[at])
end
return token
