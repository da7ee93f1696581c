#!lua flags=allow-oom
-- Take the store away from format 1's processes, which check the format only when they start and when they commit.
-- All that is kept moves to keys that they do not know. What is left in its place makes them fail, so that none
-- accepts a write that nobody will read, or shows an empty list as the truth.
-- ARGV[2]  the new format
local old = string.sub(format_key, 1, -5)
local generation = (redis.call('HGET', format_key, 'generation') or '0') .. ':'
local was_used = redis.call('EXISTS', format_key, old .. 'subscribers', old .. 'has-workers', old .. '0:gaps') > 0

local function each(words, action)
  for word in string.gmatch(words, '%S+') do
    action(word)
  end
end

local function move(name, new_name)
  if redis.call('EXISTS', old .. name) == 1 then
    redis.call('RENAME', old .. name, base .. (new_name or name))
  end
end

each('subscribers rejects reject-records reject-payloads has-workers', move)
move('feed', 'former-feed')
each([[t:run t:job t:declaration t:dataset t:partition t:inventory-part t:journal-page
       t:run-status t:job-status t:dataset-status t:verdict dirty claimed]], function(name)
  move(generation .. name)
end)
local fields = redis.call('HGETALL', format_key)
call_with_all('HSET', meta, fields, 1, #fields)
redis.call('HDEL', meta, 'format')
redis.call('DEL', format_key, old .. 'rebuild', old .. 'retention-position')
redis.call('HSET', format_key, 'format', ARGV[2], 'generation', 'fenced')
if was_used then
  redis.call('HSET', format_key, 'upgrader', 'nobody', 'former_format', 1)
end

-- Their live generation is now one with no facts, so any event leads to a commit, which is refused with the message
-- about formats. So does each derivation round, since it finds a claimed key. Leases that never lapse stop the relay
-- and retention, and keys of the wrong type stop the rest.
local note = 'Keeps format 1 out'
redis.call('SADD', old .. 'fenced:claimed', '!')
redis.call('SADD', old .. 'rebuild', note)
each([[relay-lease retention-turn feed subscribers rejects reject-records reject-payloads]], function(name)
  redis.call('SET', old .. name, note)
end)
each([[dirty t:job-status t:dataset-status t:verdict jobs workflows workflows-failed datasets datasets-watched
       datasets-changed datasets-failing journals state:NEW state:RUNNING state:COMPLETED state:ABORTED state:FAILED]],
  function(name)
    redis.call('SET', old .. 'fenced:' .. name, note)
  end)
