#!lua flags=allow-oom
-- Work through `changed`, the set in which commits note the records of the tables that the hash `followed` lists.
-- ARGV[2]  the token of the lease on writing history
-- ARGV[3]  what to do, with its arguments:
--   'follow' table, prefix, ...  list these tables. A record is noted as its table's prefix and its key
--   'take'   the most to take    return a MessagePack list of notes. The same come again until they are 'done'
--   'done'                       forget the notes that were taken
--   'save'   field, value, ...   set these fields of the hash `history-progress`
--   'caught up'                  restart `changed-since`, the time since which rows have been out of date
-- Returns  nil if the caller has lost the lease
local call, action = redis.call, ARGV[3]
local changed, taken, since = prefix .. 'changed', prefix .. 'changed-taken', prefix .. 'changed-since'
if not holds('history', ARGV[2]) then
  return nil
end
if action == 'follow' then
  call('HSET', prefix .. 'followed', unpack(ARGV, 4))
  call('SET', since, call('TIME')[1], 'NX')
elseif action == 'caught up' then
  call('DEL', since)
  if call('EXISTS', changed) == 1 then
    call('SET', since, call('TIME')[1])
  end
elseif action == 'done' then
  call('DEL', taken)
elseif action == 'save' then
  call('HSET', prefix .. 'history-progress', unpack(ARGV, 4))
else
  local notes = call('GET', taken) or cmsgpack.pack(call('SPOP', changed, ARGV[4]))
  if #notes > 1 then
    call('SET', taken, notes)
  end
  return notes
end
return 1
