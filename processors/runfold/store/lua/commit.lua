#!lua
-- Write records with their index entries, changes and dirty marks. Nothing rolls back, so all checks come first.
-- ARGV[2]  the storage format of the caller
-- ARGV[3]  a derivation round's token, or ''. A round is checked by its token, and facts by their content
-- ARGV[4]  '1' to end that round
-- ARGV[5]  a receipt to count this call on, or ''
-- ARGV[6]  a random number that tells this call's feed entries from any that a rollback erased
-- Then     the number of marks, and the marks
-- Then     the number of changes, and for each: the number of its record (0 for none), its JSON
-- Then     for each record: table, key, expected content, new content ('' for none), the number of entries to remove,
--          the number to add, (index, member) for each of the former, (index, score, member) for each of the latter
-- Returns  (number, stored content) for each record that was not as expected, and so not written
local CHANGES_PER_ENTRY = 200
local call = redis.call
local round = ARGV[3]

local format = call('HGET', meta, 'format')
if format and format ~= ARGV[2] then
  return redis.error_reply('RUNFOLD_FORMAT ' .. format)
end
if round ~= '' and call('GET', prefix .. 'round') ~= round then
  return redis.error_reply('RUNFOLD_SUPERSEDED')
end
if not format then
  call('HSET', meta, 'format', ARGV[2])
end

local marks_end = 7 + ARGV[7]
local changes_end = marks_end + 1 + 2 * ARGV[marks_end + 1]
local conflicts, refused = {}, {}
local at, last, number = changes_end + 1, #ARGV, 0
while at <= last do
  local hash, key, content = prefix .. ARGV[at], ARGV[at + 1], ARGV[at + 3]
  local additions = at + 6 + 2 * ARGV[at + 4]
  local following = additions + 3 * ARGV[at + 5]
  local stored = round == '' and (call('HGET', hash, key) or '')
  number = number + 1
  if stored and stored ~= ARGV[at + 2] then
    refused[number] = true
    conflicts[#conflicts + 1] = number
    conflicts[#conflicts + 1] = stored
  else
    for entry = at + 6, additions - 1, 2 do
      call('ZREM', prefix .. ARGV[entry], ARGV[entry + 1])
    end
    for entry = additions, following - 1, 3 do
      call('ZADD', prefix .. ARGV[entry], ARGV[entry + 1], ARGV[entry + 2])
    end
    if content == '' then
      call('HDEL', hash, key)
    else
      call('HSET', hash, key, content)
    end
  end
  at = following
end

call_with_all('SADD', prefix .. 'dirty', ARGV, 8, marks_end)

-- A feed entry holds several changes, one a line. Its id is the sequence number of its last, and the random number.
local lines = {}
for change = marks_end + 2, changes_end, 2 do
  if is_live and not refused[tonumber(ARGV[change])] then
    lines[#lines + 1] = ARGV[change + 1]
  end
end
if #lines > 0 then
  local head = string.match(call('HGET', meta, 'feed_head') or '0', '^%d+')
  local id
  for first = 1, #lines, CHANGES_PER_ENTRY do
    local final = math.min(first + CHANGES_PER_ENTRY - 1, #lines)
    id = string.format('%d-%s', head + final, ARGV[6])
    call('XADD', base .. 'feed', id, 'n', final - first + 1, 'lines', table.concat(lines, '\n', first, final))
  end
  call('HSET', meta, 'feed_head', id)
end

if ARGV[4] == '1' then
  call('DEL', prefix .. 'round', prefix .. 'lease', prefix .. 'claimed')
end
if ARGV[5] ~= '' then
  call('INCR', prefix .. 'receipt:' .. ARGV[5])
  call('EXPIRE', prefix .. 'receipt:' .. ARGV[5], 3600)
end
return conflicts
