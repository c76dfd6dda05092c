-- The readers' side of the keys that write.lua describes. ARGV is a board and then either an
-- account, or the first and last place of a page.
--
-- It returns the board's size, the place of the first member and the members, or nothing if no
-- writer vouches for the board or a part of it is gone.
local live, board = KEYS[1] .. 'live:', ARGV[1]
local key = live .. 'board:' .. board
local function size_of(name) return tonumber(redis.call('HGET', live .. 'sizes', name) or 0) end

local size = redis.call('ZCARD', key)
if redis.call('EXISTS', KEYS[1] .. 'current') == 0 or size ~= size_of(board)
  or redis.call('HLEN', live .. 'members') ~= size_of('') then
  return false
end
if #ARGV == 3 then return { size, tonumber(ARGV[2]), redis.call('ZREVRANGE', key, ARGV[2], ARGV[3]) } end
local member = redis.call('HGET', live .. 'members', ARGV[2])
local place = member and redis.call('ZREVRANK', key, member)
return { size, place or 0, place and { member } or {} }
