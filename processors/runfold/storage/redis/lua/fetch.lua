#!lua flags=no-writes
-- Read records and indexes, and say what the cold tier may add.
-- ARGV[2]  a MessagePack list of commands, each with its key second and without the prefix
-- ARGV[3]  '1' to leave the cold tier out of it
-- Returns  {each reply, the tier, 1 if facts wait for the archive, the suspects}. A suspect is two numbers: a command's,
--          and its key's among those of an HMGET, or 0. A suspect index gives its scores, and skips no offset.
local call, replies = redis.call, cmsgpack.unpack(ARGV[2])
local tier, suspects = cold_tier(), {}
local has_tier = tier[1] and ARGV[3] ~= '1'

local function suspect(number, place)
  suspects[#suspects + 1] = number
  suspects[#suspects + 1] = place
end

for number, command in ipairs(replies) do
  local verb, name = command[1], command[2]
  command[2] = prefix .. name
  if verb == 'ZRANGEBYLEX' then
    -- No UTF-8 text holds the byte FF, so this bound follows all that start with the given one.
    command[4] = command[4] .. '\255'
  end
  if has_tier and verb ~= 'HMGET' and may_be_cold(name) then
    suspect(number, 0)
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
return {replies, tier, call('EXISTS', prefix .. 'waiting'), suspects}
