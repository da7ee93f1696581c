#!lua
-- Write records with their index entries, changes and dirty keys. Nothing rolls back, so all checks come first.
-- ARGV[2]  the storage format of the caller
-- ARGV[3]  the token of the round that this ends, or ''. A round is checked by its token, and facts by their content
-- ARGV[4]  a receipt to count this call on, or ''
-- ARGV[5]  a random number that tells this call's feed entries from any that a rollback erased
-- ARGV[6]  MessagePack of five lists:
--            records, each {table, key, size expected, new size (0 deletes), entries to remove, entries to add},
--              where an entry is {index, member}, and those to add map to their scores
--            changes, each {the number of its record or 0, its JSON}
--            dirty keys
--            from a round, the dirty keys that it leaves for later, and those that it has made needless; see claim.lua
-- ARGV[7]  each record's expected content and its new content, end to end
-- ARGV[8]  the cold tier's `last_out` when all of these records were known not to be in it, or ''
-- ARGV[9...]  the numbers of the records that the caller brought back from it. Redis may have lost that move since
-- Returns  (number, stored content) for each record that was not as expected, and so not written; or, with nothing
--          written, {'cold', the tier's `last_out`, the numbers of the records that may be in it}
local CHANGES_PER_ENTRY = 200
local SHARED = '^' -- starts the name of an index whose scores only rise
local call = redis.call
local round = ARGV[3]

if round ~= '' and not holds('round', round) then
  return redis.error_reply('RUNFOLD_SUPERSEDED')
end
if not required[1] then -- Redis was emptied under a running process.
  call('HSET', format_key, 'format', ARGV[2])
end

local records, changes, dirty_keys, deferred, done = unpack(cmsgpack.unpack(ARGV[6]))
local tables, contents, at, sub = prefix .. 't:', ARGV[7], 1, string.sub

local last_out = cold_tier()[4]
local none_is_cold = not last_out or last_out == ARGV[8]
for place = 9, #ARGV do
  local record = records[tonumber(ARGV[place])]
  none_is_cold = none_is_cold and call('HEXISTS', tables .. record[1], record[2]) == 1
end
if last_out and not none_is_cold then
  local suspects = {}
  for number, record in ipairs(records) do
    if call('HEXISTS', tables .. record[1], record[2]) == 0 and may_be_cold('t:' .. record[1] .. ' ' .. record[2]) then
      suspects[#suspects + 1] = number
    end
  end
  if #suspects > 0 then
    return {'cold', last_out, suspects}
  end
end

local conflicts, refused = {}, {}
local last_score, score_text
for number, record in ipairs(records) do
  local hash, key = tables .. record[1], record[2]
  local new_at = at + record[3]
  local following = new_at + record[4]
  local stored = round == '' and (call('HGET', hash, key) or '')
  if stored and stored ~= sub(contents, at, new_at - 1) then
    refused[number] = true
    conflicts[#conflicts + 1] = number
    conflicts[#conflicts + 1] = stored
  else
    for _, entry in ipairs(record[5]) do
      call('ZREM', prefix .. entry[1], entry[2])
    end
    for entry, score in pairs(record[6]) do
      -- Redis is slow to print a number, and most of a record's scores are the same.
      if score ~= last_score then
        last_score, score_text = score, string.format('%d', score)
      end
      if sub(entry[1], 1, 1) == SHARED then
        call('ZADD', prefix .. entry[1], 'GT', score_text, entry[2])
      else
        call('ZADD', prefix .. entry[1], score_text, entry[2])
      end
    end
    if following == new_at then
      call('HDEL', hash, key)
    else
      call('HSET', hash, key, sub(contents, new_at, following - 1))
    end
  end
  at = following
end

call_with_all('SADD', prefix .. 'dirty', dirty_keys, 1, #dirty_keys)

-- A feed entry holds several changes, one a line. Its id is the sequence number of its last, and the random number.
local lines = {}
for _, change in ipairs(is_live and changes or {}) do
  if not refused[change[1]] then
    lines[#lines + 1] = change[2]
  end
end
if #lines > 0 then
  local head = string.match(call('HGET', meta, 'feed_head') or '0', '^%d+')
  local id
  for first = 1, #lines, CHANGES_PER_ENTRY do
    local final = math.min(first + CHANGES_PER_ENTRY - 1, #lines)
    id = string.format('%d-%s', head + final, ARGV[5])
    call('XADD', base .. 'feed', id, 'n', final - first + 1, 'lines', table.concat(lines, '\n', first, final))
  end
  call('HSET', meta, 'feed_head', id)
end

if round ~= '' then
  for _, failed in ipairs({'suspects', 'aside', 'retries'}) do
    call('ZDIFFSTORE', prefix .. failed, 2, prefix .. failed, prefix .. 'claimed')
  end
  call_with_all('SADD', prefix .. 'later', deferred, 1, #deferred)
  call_with_all('SREM', prefix .. 'pass', done, 1, #done)
  revoke('round')
  call('DEL', prefix .. 'claimed', prefix .. 'tries')
  call('SET', prefix .. 'waiting-since', call('TIME')[1])
elseif #dirty_keys > 0 then
  call('SET', prefix .. 'waiting-since', call('TIME')[1], 'NX')
end
count_on_receipt(ARGV[4])
return conflicts
