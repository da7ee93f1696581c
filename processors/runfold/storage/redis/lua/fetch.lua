#!lua flags=no-writes
-- Read records and indexes, and say what the database may add.
-- ARGV[2]  a MessagePack list of commands, each with its key second and without the prefix
-- ARGV[3]  '1' to leave aged records out of it
-- Returns  {each reply, the tier, the suspects}. Each suspect is the number of a command
--          and a detail. For an HMGET, the detail is the position of a key. For an index, it is the summary of its aged
--          entries, or '' if there is none. A suspect index gives its scores, and skips no offset.
local call, replies = redis.call, cmsgpack.unpack(ARGV[2])
local tier, suspects = cold_tier(), {}
local has_tier = tier[1] and ARGV[3] ~= '1'

local function suspect(number, detail)
  suspects[#suspects + 1] = number
  suspects[#suspects + 1] = detail
end

for number, command in ipairs(replies) do
  local verb, name = command[1], command[2]
  command[2] = prefix .. name
  if verb == 'ZRANGEBYLEX' then
    -- No UTF-8 text holds the byte FF, so this bound follows all that start with the given one.
    command[4] = command[4] .. '\255'
  end
  if has_tier and verb ~= 'HMGET' and may_be_cold(name) then
    suspect(number, call('HGET', prefix .. 'cold-indexes', name) or '')
    if verb == 'ZRANGE' then
      command[5] = 'WITHSCORES'
    elseif verb == 'ZREVRANGEBYSCORE' then
      command[7], command[8] = '0', string.format('%d', command[7] + command[8])
    end
  end
  replies[number] = call(unpack(command))
  if has_tier and verb == 'HMGET' then
    for place, stored in ipairs(replies[number]) do
      if not stored and may_be_cold(name .. ' ' .. command[place + 2]) then
        suspect(number, place)
      end
    end
  end
end
return {replies, tier, suspects}
