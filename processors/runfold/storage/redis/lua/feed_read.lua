#!lua flags=no-writes
-- Read the feed, with what is needed to tell whether a cursor still stands.
-- ARGV[2]  the sequence number to read from; its entry comes whole
-- ARGV[3]  roughly the most changes to return
-- Returns  {the cursor of the last change trimmed, that of the newest change, id, lines, id, lines...}
local reply = redis.call('HMGET', meta, 'feed_trimmed', 'feed_head')
reply[1], reply[2] = reply[1] or '0', reply[2] or '0'
local start, wanted, first = ARGV[2], tonumber(ARGV[3]), true
while wanted > 0 do
  local entries = redis.call('XRANGE', base .. 'feed', start, '+', 'COUNT', 16)
  for _, entry in ipairs(entries) do
    if wanted > 0 then
      reply[#reply + 1] = entry[1]
      reply[#reply + 1] = entry[2][4]
      -- The first entry may lie wholly before the cursor.
      wanted, first = wanted - (first and 0 or entry[2][2]), false
    end
  end
  if #entries < 16 then
    break
  end
  start = '(' .. entries[16][1]
end
return reply
