-- The readers' side of the keys that write.lua describes. ARGV is a board and then either 'page' with
-- its first place and the one after its last, or 'account' with its id and the ending of its member.
--
-- It returns the board's size, the place of the first member and the members, or nothing if no
-- writer vouches for the board or a part of it is gone.
local MEMBER_BYTES = 48
local live, board, is_page = KEYS[1] .. 'live:', ARGV[1], ARGV[2] == 'page'

local found = redis.call('HMGET', KEYS[1] .. 'leaders', 'size:' .. board, 'board:' .. board)
local total, leaders = tonumber(found[1]), found[2] or ''
local known = #leaders / MEMBER_BYTES
local function leader(place) return string.sub(leaders, place * MEMBER_BYTES + 1, (place + 1) * MEMBER_BYTES) end

if total and is_page then
  local first, after, members = tonumber(ARGV[3]), tonumber(ARGV[4]), {}
  if after <= known or known == total then
    for place = first, math.min(after, known) - 1 do members[#members + 1] = leader(place) end
    return { total, first, members }
  end
elseif total then
  for place = 0, known - 1 do
    if string.sub(leader(place), -#ARGV[4]) == ARGV[4] then return { total, place, { leader(place) } } end
  end
  if known == total then return { total, 0, {} } end
end

local key = live .. 'board:' .. board
local function size_of(name) return tonumber(redis.call('HGET', live .. 'sizes', name) or 0) end

local size = redis.call('ZCARD', key)
if redis.call('EXISTS', KEYS[1] .. 'current') == 0 or size ~= size_of(board)
  or redis.call('HLEN', live .. 'members') ~= size_of('') then
  return false
end
if is_page then return { total or size, tonumber(ARGV[3]), redis.call('ZREVRANGE', key, ARGV[3], ARGV[4]) } end
local member = redis.call('HGET', live .. 'members', ARGV[3])
local place = member and redis.call('ZREVRANK', key, member)
-- Whatever it once was, it is not among the leaders now.
return { size, math.max(place or 0, known), place and { member } or {} }
