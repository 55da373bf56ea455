// Every change to a run in Valkey is one of these scripts, so each is atomic. Each may be sent twice, as happens
// when a connection breaks before the reply.
//
// run:ID      a hash: `head`, `order`, `session`, `cancel`, and `holder`, who alone may add to the stream. That is
//             `queue`, then a worker's token, `sealer` if the worker's lease ran out, and at last `done`.
// events:ID   a stream, in which line `seq` has the id `0-(seq + 1)`
// session:ID  a list of the unfinished runs of one session, in order
// runs, queued, leases   sorted sets of ids: the first two by serial, the last by when the lease runs out

/** The braces keep all keys in one slot of a cluster. */
export const PREFIX = '{truerun}';
export const CHANGES_CHANNEL: string = `${PREFIX}:changes`;
export const CANCELS_CHANNEL: string = `${PREFIX}:cancels`;

const HELPERS = `
local function key(name) return '${PREFIX}:' .. name end
local function getHolder(id) return redis.call('HGET', key('run:' .. id), 'holder') end
-- A store that is out of memory refuses a script only at its first write, and never for a deletion.
local function evenIfFull() redis.call('DEL', key('nothing')) end
-- The server's clock, since those of the workers may differ.
local function now() local time = redis.call('TIME') return time[1] * 1000 + math.floor(time[2] / 1000) end
`;

const bodies = {
  /** Gives the stored head and holder, or nothing if the queue is full. */
  submit: `
local id, head, order, session, maxWaiting = unpack(ARGV)
local run = key('run:' .. id)
if not getHolder(id) then
  if redis.call('ZCARD', key('queued')) >= tonumber(maxWaiting) then return nil end
  local serial = redis.call('INCR', key('serial'))
  redis.call('HSET', run, 'head', head, 'order', order, 'session', session, 'holder', 'queue')
  redis.call('ZADD', key('runs'), serial, id)
  redis.call('ZADD', key('queued'), serial, id)
  if session ~= '' then redis.call('RPUSH', key('session:' .. session), id) end
end
return redis.call('HMGET', run, 'head', 'holder')`,

  /** Gives the head, the holder and, once it is done, the last line. */
  view: `
local id = ARGV[1]
local view = redis.call('HMGET', key('run:' .. id), 'head', 'holder')
if view[2] == 'done' then view[3] = redis.call('XREVRANGE', key('events:' .. id), '+', '-', 'COUNT', 1)[1][2][2] end
return view`,

  /** Gives the holder, then lines. */
  read: `
local id, from, count = unpack(ARGV)
local page = { getHolder(id) }
for at, entry in ipairs(redis.call('XRANGE', key('events:' .. id), '0-' .. (from + 1), '+', 'COUNT', count)) do
  page[at + 1] = entry[2][2]
end
return page`,

  /** A run leaves the queue once, however often its job is delivered. */
  claim: `
local id, token, leaseMs = unpack(ARGV)
local holder, session = unpack(redis.call('HMGET', key('run:' .. id), 'holder', 'session'))
if holder ~= 'queue' and holder ~= token then return 'taken' end
if session ~= '' and redis.call('LINDEX', key('session:' .. session), 0) ~= id then return 'later' end
redis.call('HSET', key('run:' .. id), 'holder', token)
redis.call('ZREM', key('queued'), id)
redis.call('ZADD', key('leases'), now() + leaseMs, id)
return 'ours'`,

  /** Returns 0 if the caller does not hold the run, or if the lines would leave a gap. */
  append: `
evenIfFull()
local id, holder, from, ends, retentionMs = unpack(ARGV, 1, 5)
local run, events = key('run:' .. id), key('events:' .. id)
if redis.call('HGET', run, 'endedBy') == holder then return 1 end
local length = redis.call('XLEN', events)
if getHolder(id) ~= holder or tonumber(from) > length then return 0 end
for at = 6 + length - from, #ARGV do redis.call('XADD', events, '0-' .. (from + at - 5), 'line', ARGV[at]) end
if ends == '1' then
  redis.call('HSET', run, 'holder', 'done')
  if holder ~= 'queue' and holder ~= 'sealer' then redis.call('HSET', run, 'endedBy', holder) end
  redis.call('HDEL', run, 'order')
  redis.call('LREM', key('session:' .. redis.call('HGET', run, 'session')), 1, id)
  redis.call('ZREM', key('queued'), id)
  redis.call('ZREM', key('leases'), id)
  redis.call('PEXPIRE', run, retentionMs)
  redis.call('PEXPIRE', events, retentionMs)
end
redis.call('PUBLISH', '${CHANGES_CHANNEL}', ends .. id)
return 1`,

  cancel: `
evenIfFull()
local id = ARGV[1]
if getHolder(id) then redis.call('HSET', key('run:' .. id), 'cancel', 1) end
return redis.call('PUBLISH', '${CANCELS_CHANNEL}', id)`,

  /** Renews a worker's leases, and says of each run whether it is to go on. */
  renew: `
evenIfFull()
local token, leaseMs = unpack(ARGV, 1, 2)
local words = {}
for at = 3, #ARGV do
  local holder, cancel = unpack(redis.call('HMGET', key('run:' .. ARGV[at]), 'holder', 'cancel'))
  if holder == token then redis.call('ZADD', key('leases'), now() + leaseMs, ARGV[at]) end
  words[at - 2] = holder ~= token and 'lost' or cancel and 'cancelled' or 'on'
end
return words`,

  /** Takes from their workers the runs whose leases have run out, and gives their ids. */
  expire: `
evenIfFull()
local ids = redis.call('ZRANGEBYSCORE', key('leases'), 0, now(), 'LIMIT', 0, 1000)
for _, id in ipairs(ids) do
  if getHolder(id) then redis.call('HSET', key('run:' .. id), 'holder', 'sealer')
  else redis.call('ZREM', key('leases'), id) end
end
for _, id in ipairs(redis.call('ZRANGE', key('runs'), 0, 999)) do
  if not getHolder(id) then redis.call('ZREM', key('runs'), id) end
end
return ids`,
};

export type ScriptName = keyof typeof bodies;
export const scripts: [ScriptName, string][] = Object.entries(bodies).map(([name, body]) => [
  name as ScriptName,
  HELPERS + body,
]);
