-- The writer's side. KEYS[1] is the prefix of all keys; ARGV starts with the writer's term, the
-- operation, and how many milliseconds the board may be served without another word from it.
--
-- There are two copies, 'live:' and 'next:', and each has these keys:
--   board:NAME  a sorted set; the name is empty for the overall board
--   members     each account's present member of those sets
--   sizes       how many members each board should have
--   stamp       names the last write, so that a wipe or a lost write cannot go unnoticed
--
-- While the live copy is behind, the hash 'leaders' has each board's size (size:NAME) and its first
-- members, end to end (board:NAME), and how far those have come (progress).
--
-- It returns DONE, BROKEN, or the later term that has superseded this writer's.
local DONE, BROKEN = 0, -1
local base, term, operation, lifetime = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local live, upcoming, current, leaders = base .. 'live:', base .. 'next:', base .. 'current', base .. 'leaders'

local highest = tonumber(redis.call('GET', base .. 'term') or 0)
if highest > tonumber(term) then return highest end
if highest < tonumber(term) then redis.call('SET', base .. 'term', term) end

local function keys_of(copy)
  local keys = { 'members', 'sizes', 'stamp', 'board:' }
  for _, board in ipairs(redis.call('HKEYS', copy .. 'sizes')) do
    if board ~= '' then keys[#keys + 1] = 'board:' .. board end
  end
  return keys
end

-- RENAME alone would free a million members while every reader waits.
local function clear(copy)
  for _, key in ipairs(keys_of(copy)) do redis.call('UNLINK', copy .. key) end
end

local function is_whole(copy, stamp, accounts)
  local sizes = redis.call('HGETALL', copy .. 'sizes')
  for i = 1, #sizes, 2 do
    if redis.call('ZCARD', copy .. 'board:' .. sizes[i]) ~= tonumber(sizes[i + 1]) then return false end
  end
  return redis.call('GET', copy .. 'stamp') == stamp
    and redis.call('HLEN', copy .. 'members') == tonumber(accounts)
    and (redis.call('HGET', copy .. 'sizes', '') or '0') == accounts
end

local operations = {}

function operations.begin(stamp)
  clear(upcoming)
  redis.call('SET', upcoming .. 'stamp', stamp)
  return DONE
end

-- The other arguments are account, board, score and member. An empty member removes the account.
function operations.write(name, before, after)
  local copy, growth = base .. name, {}
  if redis.call('GET', copy .. 'stamp') ~= before then return BROKEN end
  local function move(board, old, score, member)
    local key, change = copy .. 'board:' .. board, growth[board] or 0
    if old then redis.call('ZREM', key, old); change = change - 1 end
    if member ~= '' then redis.call('ZADD', key, score, member); change = change + 1 end
    growth[board] = change
  end
  local members = copy .. 'members'
  for i = 7, #ARGV, 4 do
    local account, board, score, member = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    local old = redis.call('HGET', members, account)
    move('', old, score, member)
    if board ~= '' then move(board, old, score, member) end
    if member == '' then redis.call('HDEL', members, account) else redis.call('HSET', members, account, member) end
  end
  for board, change in pairs(growth) do
    if redis.call('HINCRBY', copy .. 'sizes', board, change) == 0 then redis.call('HDEL', copy .. 'sizes', board) end
  end
  redis.call('SET', copy .. 'stamp', after)
  redis.call('PEXPIRE', current, lifetime)
  return DONE
end

-- Tells readers how far the copy has come, after making it the live one.
function operations.publish(name, stamp, accounts, progress, is_newest)
  local copy = base .. name
  if not is_whole(copy, stamp, accounts) then return BROKEN end
  if copy ~= live then
    clear(live)
    for _, key in ipairs(keys_of(copy)) do
      if redis.call('EXISTS', copy .. key) == 1 then redis.call('RENAME', copy .. key, live .. key) end
    end
  end
  redis.call('SET', current, progress, 'PX', lifetime)
  if is_newest == '1' then redis.call('UNLINK', leaders) end
  return DONE
end

-- The arguments are board, size and members.
function operations.lead()
  for i = 4, #ARGV, 3 do
    redis.call('HSET', leaders, 'size:' .. ARGV[i], ARGV[i + 1], 'board:' .. ARGV[i], ARGV[i + 2])
  end
  redis.call('PEXPIRE', leaders, lifetime)
  return DONE
end

function operations.vouch(progress)
  if redis.call('PEXPIRE', leaders, lifetime) == 0 then return BROKEN end
  redis.call('HSET', leaders, 'progress', progress)
  return DONE
end

return operations[operation](ARGV[4], ARGV[5], ARGV[6], ARGV[7], ARGV[8])
