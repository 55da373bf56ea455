// Every change to a run in Valkey is one of these scripts, so each is atomic. Each may be sent twice, as happens
// when a connection breaks before the reply.
//
// For each run:
//   run:ID        a hash. `head` is its metadata and `order` its request. `holder` alone may add to the stream: that is
//                 `queue`, then a worker's token, `sealer` if the worker's lease ran out, and at last `done`. It also has
//                 `tenant`, `session`, `cancel`, the `cost` and `tokens` charged so far, and the count `exported`.
//                 `closed` is set once it takes no more commands
//   events:ID     a stream, in which line `seq` has the id `0-(seq + 1)`
//   patch:ID, commands:ID, approvals:ID   its patch, what callers have sent to it, and its calls that wait for an answer
//   place:ID      its serial and its tenant, for a while after the rest has gone
// For each session:
//   session:NAME  a list of its unfinished runs, in order      transcript:NAME   its file
// Sorted sets of ids, by serial:
//   runs, queued, queued:TENANT, and by:TERM for each term of index-terms.ts. The hash `terms` lists each run's
// The way through the queue, as sorted sets of ids:
//   backlog:TENANT   may start, by serial. A run that waits for its session is not here yet
//   admitted         has been given a slot and a BullMQ job, by when
//   parked           was handed back by a worker, by when it returns to the backlog
//   leases           is under way, by when its lease runs out
//   active:TENANT    a set of the runs that are admitted or under way
// Others:
//   workers, limits, last-start   hashes by worker and by tenant     spent:PERIOD   a hash of `cost TENANT` and `tokens TENANT`
//   ledger, deleted   streams      outbox   a hash of the callbacks that BullMQ does not have yet
//   root   whether the servers' runs need the files in `--dir`
//   expiring, unexported   sorted sets of ended runs, by when a sweep is to look at them
import { PLACE_KEPT_MS } from '../backend.ts';

/** The braces keep all keys in one slot of a cluster. */
export const PREFIX = '{truerun}';
export const CHANGES_CHANNEL: string = `${PREFIX}:changes`;
export const CANCELS_CHANNEL: string = `${PREFIX}:cancels`;
export const COMMANDS_CHANNEL: string = `${PREFIX}:commands`;
export const OUTBOX_CHANNEL: string = `${PREFIX}:outbox`;

/** Longer than any period of a budget. */
const SPEND_KEPT_SECONDS = 32 * 86_400;
const SWEPT_AT_ONCE = 1000;

const HELPERS = `
local call = redis.call
local function key(name) return '${PREFIX}:' .. name end
local function get(id, ...) return unpack(call('HMGET', key('run:' .. id), ...)) end
local function getHolder(id) return call('HGET', key('run:' .. id), 'holder') end
-- A store that is out of memory refuses a script only at its first write, and never for a deletion.
local function evenIfFull() call('DEL', key('nothing')) end
-- The server's clock, since those of the workers may differ.
local function now() local time = call('TIME') return time[1] * 1000 + math.floor(time[2] / 1000) end
local function due(set, time) return call('ZRANGEBYSCORE', key(set), 0, time, 'LIMIT', 0, ${SWEPT_AT_ONCE}) end
local function serial(id) return call('ZSCORE', key('runs'), id) end

local function index(id, terms)
  local all = cjson.decode(call('HGET', key('terms'), id) or '[]')
  for _, term in ipairs(terms) do
    call('ZADD', key('by:' .. term), serial(id), id)
    all[#all + 1] = term
  end
  call('HSET', key('terms'), id, cjson.encode(all))
end

local function findPlace(id)
  if not serial(id) then return call('GET', key('place:' .. id)) end
  for _, term in ipairs(cjson.decode(call('HGET', key('terms'), id) or '[]')) do
    local tenant = term:match('^tenant:(.*)')
    if tenant then return serial(id) .. ' ' .. tenant end
  end
end

local function unindex(id)
  local place = serial(id) and findPlace(id)
  if place then call('SET', key('place:' .. id), place, 'PX', ${PLACE_KEPT_MS}) end
  for _, term in ipairs(cjson.decode(call('HGET', key('terms'), id) or '[]')) do call('ZREM', key('by:' .. term), id) end
  call('HDEL', key('terms'), id)
  for _, set in ipairs({ 'runs', 'expiring', 'unexported' }) do call('ZREM', key(set), id) end
end

-- Takes a run off the way through the queue, and so frees its slot.
local function release(id, tenant)
  for _, set in ipairs({ 'backlog:' .. tenant, 'admitted', 'parked' }) do call('ZREM', key(set), id) end
  call('SREM', key('active:' .. tenant), id)
end

local function toBacklog(id)
  local holder, tenant, session = get(id, 'holder', 'tenant', 'session')
  if holder ~= 'queue' or not tenant then return end
  release(id, tenant)
  if session ~= '' and call('LINDEX', key('session:' .. session), 0) ~= id then return end
  call('ZADD', key('backlog:' .. tenant), serial(id), id)
  call('SADD', key('backlogged'), tenant)
end

local function enter(id, tenant, terms)
  call('HSET', key('run:' .. id), 'tenant', tenant)
  index(id, cjson.decode(terms))
  local holder = getHolder(id)
  if holder == 'done' then return end
  call('SADD', key('tenants'), tenant)
  if holder == 'queue' then
    call('ZADD', key('queued:' .. tenant), serial(id), id)
    toBacklog(id)
  else
    call('SADD', key('active:' .. tenant), id)
    call('ZADD', key('by:state:running'), serial(id), id)
  end
end

local function recordEnd(id, terms, entry, oldestEntry, keptMs)
  index(id, cjson.decode(terms))
  call('XADD', key('ledger'), 'MINID', '~', oldestEntry, '*', 'entry', entry)
  call('ZADD', key('expiring'), now() + keptMs, id)
end

local function addCallback(callback)
  if callback == '' then return end
  call('HSET', key('outbox'), cjson.decode(callback).id, callback)
  call('PUBLISH', '${OUTBOX_CHANNEL}', '')
end

-- Gives out the free slots, by the rule of fair-queue.ts, and returns the runs that got one. Each needs a job.
local function admit()
  local admitted = {}
  local free = (call('GET', key('slots')) or 0) - call('ZCARD', key('admitted')) - call('ZCARD', key('leases'))
  if free <= 0 then return admitted end
  local lanes = {}
  for _, tenant in ipairs(call('SMEMBERS', key('backlogged'))) do
    lanes[tenant] = {
      active = call('SCARD', key('active:' .. tenant)),
      limit = cjson.decode(call('HGET', key('limits'), tenant) or '{}').concurrency or math.huge,
      lastStart = tonumber(call('HGET', key('last-start'), tenant) or 0),
    }
  end
  while #admitted < free do
    local tenant, best
    for name, lane in pairs(lanes) do
      local isBetter = not best or lane.active < best.active or lane.active == best.active and lane.lastStart < best.lastStart
      if lane.active < lane.limit and isBetter then tenant, best = name, lane end
    end
    if not best then break end
    local id = call('ZPOPMIN', key('backlog:' .. tenant))[1]
    if id then
      best.active, best.lastStart = best.active + 1, call('INCR', key('starts'))
      call('HSET', key('last-start'), tenant, best.lastStart)
      call('SADD', key('active:' .. tenant), id)
      call('ZADD', key('admitted'), now(), id)
      admitted[#admitted + 1] = id
    else
      lanes[tenant] = nil
      call('SREM', key('backlogged'), tenant)
    end
  end
  return admitted
end

local function countSlots()
  local slots, workers = 0, call('HGETALL', key('workers'))
  for at = 1, #workers, 2 do
    local worker = cjson.decode(workers[at + 1])
    if worker.expiresAt < now() then call('HDEL', key('workers'), workers[at]) else slots = slots + worker.slots end
  end
  call('SET', key('slots'), slots)
end
`;

const bodies = {
  /** Gives the stored head and the runs that were admitted, or nothing if the tenant's queue is full. */
  submit: `
local id, head, order, session, tenant, terms, maxWaiting, limits = unpack(ARGV)
local run = key('run:' .. id)
if getHolder(id) then return { get(id, 'head'), {} } end
if call('ZCARD', key('queued:' .. tenant)) >= tonumber(maxWaiting) then return nil end
local number = call('INCR', key('serial'))
-- The store may have lost its data, or a server that does not know this tenant yet may have replaced the limits.
if limits ~= '' then call('HSETNX', key('limits'), tenant, limits) end
-- An earlier run with this id may have expired since the last sweep.
unindex(id)
call('HSET', run, 'head', head, 'order', order, 'session', session, 'holder', 'queue')
call('ZADD', key('runs'), number, id)
call('ZADD', key('queued'), number, id)
if session ~= '' then call('RPUSH', key('session:' .. session), id) end
enter(id, tenant, terms)
return { head, admit() }`,

  /** Adds what 1.0 did not store of a run. The last three arguments are for a run that has ended. */
  adopt: `
evenIfFull()
local id, tenant, terms, endTerms, entry, oldestEntry = unpack(ARGV)
local holder, known = get(id, 'holder', 'tenant')
if not holder then return unindex(id) end
if known then return end
enter(id, tenant, terms)
if entry then recordEnd(id, endTerms, entry, oldestEntry, call('PTTL', key('run:' .. id))) end`,

  /** Gives the head, the holder, whether it has a patch, its pending approvals and, once it is done, the last line. */
  view: `
local id = ARGV[1]
local head, holder = get(id, 'head', 'holder')
local last = holder == 'done' and call('XREVRANGE', key('events:' .. id), '+', '-', 'COUNT', 1)[1][2][2]
return { head, holder, call('EXISTS', key('patch:' .. id)), call('HVALS', key('approvals:' .. id)), last }`,

  place: `return findPlace(ARGV[1])`,

  /** Gives the newest ids that are in all the named sets. It walks the smallest, and looks each id up in the others. */
  list: `
local limit, before = tonumber(ARGV[1]), ARGV[2]
local sets, found = { unpack(ARGV, 3) }, {}
table.sort(sets, function(a, b) return call('ZCARD', key(a)) < call('ZCARD', key(b)) end)
while before do
  local ids = call('ZREVRANGEBYSCORE', key(sets[1]), '(' .. before, 0, 'LIMIT', 0, 500)
  before = #ids == 500 and serial(ids[500])
  for at = 2, #sets do
    local kept = {}
    for place, score in ipairs(#ids > 0 and call('ZMSCORE', key(sets[at]), unpack(ids)) or {}) do
      if score then kept[#kept + 1] = ids[place] end
    end
    ids = kept
  end
  for _, id in ipairs(ids) do
    if getHolder(id) then found[#found + 1] = id end
    if #found == limit then return found end
  end
end
return found`,

  /** Gives the holder, then lines. */
  read: `
local id, from, count = unpack(ARGV)
local page = { getHolder(id) }
for at, entry in ipairs(call('XRANGE', key('events:' .. id), '0-' .. (from + 1), '+', 'COUNT', count)) do
  page[at + 1] = entry[2][2]
end
return page`,

  /** A run leaves the queue once, however often its job is delivered. Returns 1 if it is the caller's. */
  claim: `
local id, token, leaseMs = unpack(ARGV)
local holder, tenant = get(id, 'holder', 'tenant')
if holder == token then return 1 end
if holder ~= 'queue' or not call('ZSCORE', key('admitted'), id) then return 0 end
call('HSET', key('run:' .. id), 'holder', token)
for _, set in ipairs({ 'admitted', 'queued', 'queued:' .. tenant }) do call('ZREM', key(set), id) end
call('ZADD', key('leases'), now() + leaseMs, id)
call('ZADD', key('by:state:running'), serial(id), id)
return 1`,

  /** Hands an admitted run back for a while, and gives the runs that were admitted in its place. */
  park: `
evenIfFull()
local id, waitMs, waitPerParkedMs = unpack(ARGV)
if call('ZSCORE', key('admitted'), id) then
  release(id, get(id, 'tenant'))
  call('ZADD', key('parked'), now() + waitMs + call('ZCARD', key('parked')) * waitPerParkedMs, id)
end
return admit()`,

  /**
   * Gives the runs that were admitted as a result. Gives nothing if the caller does not hold the run, or if the lines
   * would leave a gap.
   */
  append: `
evenIfFull()
local id, holder, batch = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local run, events = key('run:' .. id), key('events:' .. id)
if get(id, 'endedBy') == holder then return {} end
local length = call('XLEN', events)
if getHolder(id) ~= holder or batch.from > length then return nil end
for at = 4 + length - batch.from, #ARGV do call('XADD', events, '0-' .. (batch.from + at - 3), 'line', ARGV[at]) end

local tenant, session = get(id, 'tenant', 'session')
for unit, total in pairs(batch.spend) do
  local added = total - (get(id, unit) or 0)
  if added ~= 0 then
    call('HSET', run, unit, total)
    for _, period in pairs(batch.periods) do
      call('HINCRBYFLOAT', key('spent:' .. period), unit .. ' ' .. tenant, added)
      call('EXPIRE', key('spent:' .. period), ${SPEND_KEPT_SECONDS})
    end
  end
end

local ending = batch.ending
call('PUBLISH', '${CHANGES_CHANNEL}', (ending and '1' or '0') .. id)
if not ending then return {} end
call('HSET', run, 'holder', 'done')
if holder ~= 'queue' and holder ~= 'sealer' then call('HSET', run, 'endedBy', holder) end
release(id, tenant)
for _, set in ipairs({ 'queued', 'queued:' .. tenant, 'leases', 'by:state:running' }) do call('ZREM', key(set), id) end
call('DEL', key('commands:' .. id), key('approvals:' .. id))
for _, name in ipairs({ run, events, key('patch:' .. id) }) do call('PEXPIRE', name, ending.retentionMs) end
recordEnd(id, ending.terms, ending.entry, ending.oldestEntry, ending.retentionMs)
addCallback(ending.callback)
if ending.exportWithinMs then call('ZADD', key('unexported'), now() + ending.exportWithinMs, id) end
local line = key('session:' .. session)
local wasFirst = call('LINDEX', line, 0) == id
call('LREM', line, 1, id)
if wasFirst and call('LLEN', line) > 0 then toBacklog(call('LINDEX', line, 0)) end
return admit()`,

  /** Sets a key for the worker that holds a run, with a time to live if one is given. Returns 0 for anyone else. */
  save: `
evenIfFull()
local id, holder, name, value = unpack(ARGV, 1, 4)
if getHolder(id) ~= holder then return 0 end
call('SET', key(name), value, unpack(ARGV, 5))
return 1`,

  approvals: `
evenIfFull()
local id, holder, added, removed, callback = unpack(ARGV)
if getHolder(id) ~= holder then return end
for _, callID in ipairs(cjson.decode(removed)) do call('HDEL', key('approvals:' .. id), callID) end
for _, pair in ipairs(cjson.decode(added)) do call('HSET', key('approvals:' .. id), unpack(pair)) end
addCallback(callback)`,

  /** Returns 0 if the run is not under way or is ending, or if the call that the command answers does not wait. */
  command: `
local id, command, callID = unpack(ARGV)
local holder, closed = get(id, 'holder', 'closed')
if closed or holder == 'sealer' or not call('ZSCORE', key('leases'), id) then return 0 end
if callID and call('HDEL', key('approvals:' .. id), callID) == 0 then return 0 end
call('RPUSH', key('commands:' .. id), command)
call('PUBLISH', '${COMMANDS_CHANNEL}', id)
return 1`,

  /** Makes `command` refuse from now on, if the caller holds the run. Gives how many commands the run was sent. */
  closeCommands: `
evenIfFull()
local id, holder = unpack(ARGV)
if getHolder(id) == holder then call('HSET', key('run:' .. id), 'closed', 1) end
return call('LLEN', key('commands:' .. id))`,

  cancel: `
evenIfFull()
local id = ARGV[1]
if getHolder(id) then call('HSET', key('run:' .. id), 'cancel', 1) end
return call('PUBLISH', '${CANCELS_CHANNEL}', id)`,

  /** Deletes a run that has ended and its session's file, and leaves word for the workers. */
  remove: `
local id, session, deleted, retentionMs = unpack(ARGV)
if getHolder(id) ~= 'done' then return 0 end
call('DEL', key('run:' .. id), key('events:' .. id), key('patch:' .. id), key('transcript:' .. session))
unindex(id)
call('XADD', key('deleted'), 'MINID', math.max(0, now() - retentionMs), '*', 'run', deleted)
return 1`,

  /** The arguments are pairs of a run and how many of its events have been exported. */
  exported: `
evenIfFull()
for at = 1, #ARGV, 2 do
  local id, count = ARGV[at], ARGV[at + 1]
  if count == 'all' then call('ZREM', key('unexported'), id)
  elseif getHolder(id) then call('HSET', key('run:' .. id), 'exported', count) end
end`,

  /** The arguments are pairs of a tenant and its limits. Gives the runs that were admitted as a result. */
  limits: `
call('DEL', key('limits'))
for at = 1, #ARGV, 2 do call('HSET', key('limits'), ARGV[at], ARGV[at + 1]) end
return admit()`,

  /** Gives the counts of workers and slots, then for each tenant: its name, queued, running and its oldest head. */
  stats: `
local stats = { call('HLEN', key('workers')), tonumber(call('GET', key('slots')) or 0) }
for _, tenant in ipairs(call('SMEMBERS', key('tenants'))) do
  local oldest = call('ZRANGE', key('queued:' .. tenant), 0, 0)[1]
  local running = #call('ZINTER', 2, key('active:' .. tenant), key('leases'))
  if oldest or running > 0 then
    stats[#stats + 1] = { tenant, call('ZCARD', key('queued:' .. tenant)), running, oldest and get(oldest, 'head') }
  end
end
return stats`,

  /** Records that a worker is alive and has this many slots, or that it has left. Gives the runs that were admitted. */
  register: `
evenIfFull()
local token, slots, leaseMs = unpack(ARGV)
if slots then call('HSET', key('workers'), token, cjson.encode({ slots = tonumber(slots), expiresAt = now() + leaseMs }))
else call('HDEL', key('workers'), token) end
countSlots()
return admit()`,

  /** Returns parked runs to the backlog when their time has come. Gives the runs that were admitted. */
  unpark: `
evenIfFull()
for _, id in ipairs(due('parked', now())) do toBacklog(id) end
return admit()`,

  /** Renews a worker's leases. Gives for each run whether it is to go on, and how many commands it has been sent. */
  renew: `
evenIfFull()
local token, leaseMs = unpack(ARGV, 1, 2)
local replies = {}
for at = 3, #ARGV do
  local holder, cancel = get(ARGV[at], 'holder', 'cancel')
  if holder == token then call('ZADD', key('leases'), now() + leaseMs, ARGV[at]) end
  local word = holder ~= token and 'lost' or cancel and 'cancelled' or 'on'
  replies[at - 2] = { word, call('LLEN', key('commands:' .. ARGV[at])) }
end
return replies`,

  /** Gives three lists: the runs whose leases have run out, those that were admitted, and those to export. */
  sweep: `
evenIfFull()
local leaseMs, exports = ARGV[1], ARGV[2] == '1'
local lost = due('leases', now())
for _, id in ipairs(lost) do
  if getHolder(id) then call('HSET', key('run:' .. id), 'holder', 'sealer') else call('ZREM', key('leases'), id) end
end
for _, id in ipairs(due('expiring', now())) do if not getHolder(id) then unindex(id) end end
local unexported = exports and due('unexported', now()) or {}
for _, id in ipairs(unexported) do call('ZADD', key('unexported'), now() + leaseMs, id) end
-- A process may have died between admitting a run and adding its job, or with the job in its hands.
for _, id in ipairs(due('admitted', now() - leaseMs)) do toBacklog(id) end
for _, id in ipairs(due('parked', now())) do toBacklog(id) end
countSlots()
return { lost, admit(), unexported }`,
};

export type ScriptName = keyof typeof bodies;
export const scripts: [ScriptName, string][] = Object.entries(bodies).map(([name, body]) => [
  name as ScriptName,
  HELPERS + body,
]);
