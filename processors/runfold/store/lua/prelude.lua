-- Put before every script, after its first line.
-- KEYS[1]  the meta hash, `{prefix}:meta`. Every other key shares its hash tag.
-- ARGV[1]  the generation to work in, or '' for the live one.
local meta = KEYS[1]
local base = string.sub(meta, 1, -5) -- for keys that outlive a rebuild
local is_live = ARGV[1] == ''
local prefix = base .. (is_live and (redis.call('HGET', meta, 'generation') or '0') or ARGV[1]) .. ':'

-- Run `command key list[first] ... list[last]` in pieces, since unpack fails at 8,000 items.
local function call_with_all(command, key, list, first, last)
  for start = first, last, 2000 do
    redis.call(command, key, unpack(list, start, math.min(start + 1999, last)))
  end
end

local function count_on_receipt(receipt)
  if receipt ~= '' then
    redis.call('INCR', prefix .. 'receipt:' .. receipt)
    redis.call('EXPIRE', prefix .. 'receipt:' .. receipt, 3600)
  end
end
