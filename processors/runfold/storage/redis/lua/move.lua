#!lua flags=allow-oom
-- Do Redis's half of a move: give up or take back the records that the database has added or deleted. All or nothing.
-- ARGV[2]  the token of the move's lease
-- ARGV[3]  'out' of Redis, or 'in'
-- ARGV[4]  the token of the move that it follows
-- ARGV[5]  the fewest bytes that the filter should have
-- ARGV[6]  MessagePack of four lists:
--            the new tier's fields and values
--            records, each {table, key, size, entries}, where an entry is {index, member, score}
--            entries of shared indexes, which move alone
--            the indexes that these touch, each {name, the number of its aged entries, its summary}
-- ARGV[7]  the records' contents, end to end
-- Returns  1, or 0 if anything has changed since it was read
local MANY_ENTRIES = 1000
local call, sub = redis.call, string.sub
local is_out = ARGV[3] == 'out'
if not holds('move', ARGV[2]) or (cold_tier()[3] or '') ~= ARGV[4] then
  return 0
end
local fields, records, shared, indexes = unpack(cmsgpack.unpack(ARGV[6]))

local contents, at = {}, 1
for number, record in ipairs(records) do
  contents[number], at = sub(ARGV[7], at, at + record[3] - 1), at + record[3]
  if call('HGET', prefix .. 't:' .. record[1], record[2]) ~= (is_out and contents[number]) then
    return 0
  end
end
for _, entry in ipairs(shared) do
  if tonumber(call('ZSCORE', prefix .. entry[1], entry[2]) or 'x') ~= entry[3] then
    return 0
  end
end

-- An index that has left Redis keeps no summary, or Redis would grow, unless it is too large to count quickly.
local function summarise()
  for _, index in ipairs(indexes) do
    if index[2] >= MANY_ENTRIES or call('EXISTS', prefix .. index[1]) == 1 then
      call('HSET', prefix .. 'cold-indexes', index[1], index[3])
    else
      call('HDEL', prefix .. 'cold-indexes', index[1])
    end
  end
end

call('HSET', prefix .. 'cold', unpack(fields))
if not is_out then
  for number, record in ipairs(records) do
    call('HSET', prefix .. 't:' .. record[1], record[2], contents[number])
    for _, entry in ipairs(record[4]) do
      call('ZADD', prefix .. entry[1], string.format('%d', entry[3]), entry[2])
    end
  end
  summarise()
  return 1
end

if call('EXISTS', filter) == 0 then
  call('SETRANGE', filter, ARGV[5] - 1, '\0')
end
-- Two copies end to end hold all that one did. SETRANGE and APPEND would reserve as much again.
while call('STRLEN', filter) < tonumber(ARGV[5]) do
  call('SET', filter, string.rep(call('GET', filter), 2))
end

local noted = {}
local function note(name)
  if not noted[name] then
    noted[name] = true
    local digest = redis.sha1hex(name)
    for number = 1, FILTER_HASHES do
      call('SETBIT', filter, filter_bit(digest, number), '1')
    end
  end
end

local function give_up(entries)
  for _, entry in ipairs(entries) do
    call('ZREM', prefix .. entry[1], entry[2])
    note(entry[1])
  end
end

give_up(shared)
for _, record in ipairs(records) do
  call('HDEL', prefix .. 't:' .. record[1], record[2])
  note('t:' .. record[1] .. ' ' .. record[2])
  give_up(record[4])
end
summarise()
return 1
