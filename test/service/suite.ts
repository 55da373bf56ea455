// What both back ends must do alike.
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { collector, mirrors } from '../support/collector.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { type serve, token } from '../support/service.ts';
import { clientFor } from '../support/tenants.ts';
import { type Launch, parseEvents, serveModel } from '../support/truerun.ts';
import { tenantSuite } from './tenant-suite.ts';

type Server = Awaited<ReturnType<typeof serve>>;

/** `doer` is the process that does the runs, and `again` starts another after it has gone. */
export type Open = (
  args: string[],
  launch: Launch & { box: Sandbox },
) => Promise<Server & { doer: Pick<Server, 'stop' | 'sees' | 'child'>; again(): Promise<Server> }>;

const hang = { model: 'script/hang' };

/** A model that answers a prompt only when the test lets it. */
export async function heldModel() {
  const asked: string[] = [];
  const gates = new Map<string, { open: () => void; opened: Promise<void> }>();
  const gate = (name: string) => {
    let open!: () => void;
    const opened = new Promise<void>((resolve) => (open = resolve));
    return gates.get(name) ?? gates.set(name, { open, opened }).get(name)!;
  };
  const server = await serveModel('openai-compatible', async ({ body }) => {
    const name = body.messages.at(-1).content;
    asked.push(name);
    await gate(name).opened;
    return { text: `${name} is message ${body.messages.filter(({ role }) => role === 'user').length}` };
  });
  const release = (...names: string[]) => names.forEach((name) => gate(name).open());
  const sees = (...names: string[]) => expect.poll(() => asked.toSorted()).toEqual(names);
  return { ...server, args: ['-m', server.model], asked, release, sees };
}

export function backendSuite(open: Open) {
  tenantSuite(open);

  test("a run's stream, result and trace agree, and it can be read again from any line", async () => {
    const otel = await collector();
    const service = await open([], { box: sandbox({ 'a.md': 'Hello' }), env: otel.env });
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
    const id = await service.submit({ model: 'script/demo' }, { traceparent, tracestate: 'vendor=1' });
    const waited = await service.get(id, '?wait=30s');
    const { events, result } = await service.ended(id);
    expect(waited).toMatchObject({ id, state: 'done', title: 'Do the task', result });
    expect(result).toMatchObject({ exitCode: 0, invocationID: id, traceID: 'a'.repeat(32) });
    expect(events[0]).toMatchObject({ traceState: 'vendor=1' });
    expect(result.span).toMatchObject({ name: 'truerun serve', parentSpanID: 'b'.repeat(16) });

    for (const after of [0, 7, events.length - 1, events.length + 5]) {
      const rest = await (await service.api(`/v1/runs/${id}/events?after=${after}`)).text();
      expect(parseEvents(rest)).toEqual(events.slice(after + 1));
    }
    const resume = (seq: number) =>
      service.api(`/v1/runs/${id}/events?after=0`, {
        headers: { accept: 'text/event-stream', 'last-event-id': `${seq}` },
      });
    const frames = events.slice(4).map((event) => `id: ${event.seq}\ndata: ${JSON.stringify(event)}\n\n`);
    expect(await (await resume(3)).text()).toBe(frames.join(''));
    expect((await resume(result.seq)).status).toBe(204);

    const failed = await service.run({ model: 'script/error-finish' });
    expect(failed.result).toMatchObject({ terminalReason: 'model_error', exitCode: 1 });
    await service.doer.stop();
    expect(otel.spans()).toEqual(mirrors([...events, ...failed.events]));
  });

  test('an Idempotency-Key names one run, and the list is paged from the newest', async () => {
    const box = sandbox({ 'checkout/a': '' });
    const service = await open(['-m', 'script/ok'], { box });
    const key = { 'idempotency-key': 'review-17' };
    const ids = await Promise.all([1, 2, 3, 4].map(() => service.submit({ dir: 'checkout' }, key)));
    expect(new Set(ids).size).toBe(1);
    await service.ended(ids[0]);
    rmSync(`${box.dir}/checkout`, { recursive: true });
    expect(await (await service.post({ dir: 'checkout', message: 'Do the task' }, key)).json()).toEqual({ id: ids[0] });
    expect((await service.post({ message: 'Another task' }, key)).status).toBe(422);

    const all = [ids[0], await service.submit({}), await service.submit({})].toReversed();
    const page = async (query: string): Promise<any> => (await service.api(`/v1/runs?limit=2${query}`)).json();
    const first = await page('');
    const second = await page(`&after=${first.next}`);
    expect([...first.runs, ...second.runs].map(({ id }) => id)).toEqual(all);
    expect(second.next).toBe(null);
  });

  test('a full queue says 429, and a cancel ends a waiting run and a running one', async () => {
    const service = await open(['--concurrency', '1', '--max-queued', '1'], {
      box: sandbox(),
      env: { OTEL_SERVICE_NAME: 'reviews' },
    });
    const running = await service.submit(hang);
    await service.reaches(running, 'step_start');
    const trace = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, tracestate: 'vendor=1' };
    const waiting = await service.submit(hang, { 'idempotency-key': 'k', ...trace });
    const full = await service.post({ message: 'One more' });
    expect([full.status, full.headers.get('retry-after')]).toEqual([429, '5']);
    expect(await service.submit(hang, { 'idempotency-key': 'k' })).toBe(waiting);
    expect((await service.get(waiting, '?wait=20ms')).state).toBe('queued');
    expect((await service.get(running)).state).toBe('running');

    const early = await service.api(`/v1/runs/${waiting}/events`);
    await Promise.all([service.cancel(waiting), service.cancel(waiting)]);
    expect(await early.text()).toContain('"invocation_complete"');
    const unstarted = await service.ended(waiting);
    expect(unstarted.result).toMatchObject({ terminalReason: 'cancelled', sideEffects: false });
    expect(unstarted.all('session_start')).toEqual([]);
    expect(unstarted.events[0]).toMatchObject({ traceID: 'a'.repeat(32), traceState: 'vendor=1' });
    expect(unstarted.all('invocation_start')[0]!.resource['service.name']).toBe('reviews');
    const next = await service.submit({ model: 'script/ok' });
    expect((await service.cancel(running)).status).toBe(202);
    expect((await service.ended(running)).result).toMatchObject({ terminalReason: 'cancelled', exitCode: 130 });

    const { result } = await service.ended(next);
    expect(await (await service.cancel(next)).json()).toMatchObject({ result: { ...result, exitCode: 0 } });
  });

  test('a message that is sent as a run ends is read, reported as unread, or refused', async () => {
    const service = await open(['--concurrency', '1'], { box: sandbox() });
    const say = async (id: string) =>
      (await clientFor(service).send(`/v1/runs/${id}/messages`, { message: 'And the docs too' })).status;
    async function countAccepted(id: string) {
      let count = 0;
      let status;
      while ((status = await say(id)) === 202) count++;
      expect(status).toBe(409);
      return count;
    }
    for (let round = 0; round < 5; round++) {
      const [running, waiting] = [await service.submit(hang), await service.submit(hang)];
      await service.reaches(running, 'step_start');
      const [, ...statuses] = await Promise.all([service.cancel(waiting), ...[1, 2, 3, 4].map(() => say(waiting))]);
      expect(statuses).toEqual([409, 409, 409, 409]);

      expect(await say(running)).toBe(202);
      const senders = Promise.all([1, 2, 3, 4].map(() => countAccepted(running)));
      const [counts] = await Promise.all([senders, service.cancel(running)]);
      const { all } = await service.ended(running);
      const read = all('user_message').length - 1;
      const unread = counts.reduce((sum, count) => sum + count, 1) - read;
      expect(all('warning').at(-1)!.message).toContain(`with ${unread} of the messages sent to it unread`);
    }
  });

  test('after a crash, a running run is lost and not run again, and a waiting one is run', async () => {
    const model = await heldModel();
    const service = await open([...model.args, '--concurrency', '1'], { box: sandbox(), env: model.env });
    const running = await service.submit({ message: 'first' });
    await model.sees('first');
    await service.reaches(running, 'step_start');
    const waiting = await service.submit({ message: 'second' });
    await service.doer.stop('SIGKILL');
    model.release('first', 'second');
    const later = await service.again();
    const { result } = await later.ended(running);
    expect(result).toMatchObject({ terminalReason: 'lost', exitCode: 75, sideEffects: true });
    expect(result.usage.status).toBe('missing');
    expect((await later.ended(waiting)).result.exitCode).toBe(0);
    expect(model.asked).toEqual(['first', 'second']);
  });

  test('SIGTERM lets a run finish, a second one stops the rest, and waiting runs are kept', async () => {
    const model = await heldModel();
    // The first signal comes twice, as it does under a parent such as npm.
    const box = sandbox({ '../twice.cjs': "process.once('SIGTERM', () => process.emit('SIGTERM'));" });
    const env = { ...model.env, NODE_OPTIONS: `--require ${box.root}/twice.cjs` };
    const service = await open([...model.args, '--concurrency', '2'], { box, env });
    const [quick, slow] = [await service.submit({ message: 'quick' }), await service.submit({ message: 'slow' })];
    await model.sees('quick', 'slow');
    const waiting = await service.submit({ message: 'waiting' });
    service.doer.child.kill('SIGTERM');
    await service.doer.sees('Draining', 'stderr');
    model.release('quick', 'waiting');
    expect((await service.ended(quick)).result.exitCode).toBe(0);
    // Only after a second does the same signal count again.
    await sleep(1100);
    expect((await service.doer.stop()).code).toBe(0);
    expect(model.asked).not.toContain('waiting');

    const later = await service.again();
    expect((await later.ended(slow)).result).toMatchObject({
      terminalReason: 'preempted',
      exitCode: 75,
      retryable: true,
    });
    expect((await later.ended(waiting)).result.exitCode).toBe(0);
  });

  test('writers in overlapping folders take turns, and so do the runs of one session', async () => {
    const model = await heldModel();
    const box = sandbox({ 'a/inner/x': '', 'b/x': '' });
    const service = await open([...model.args, '--allow', 'edit'], { box, env: model.env });
    const reading = { deny: ['edit'], dir: 'a' };
    const ids: string[] = [];
    for (const request of [
      { message: 'a', dir: 'a' },
      { message: 'inner', dir: 'a/inner' },
      { message: 'b', dir: 'b' },
      { message: 'reader', ...reading, sessionId: 'pr/17' },
      { message: 'same session', ...reading, sessionId: 'pr/17' },
      { message: 'plan', dir: 'a', agent: 'plan' },
    ]) {
      ids.push(await service.submit(request));
    }
    await model.sees('a', 'b', 'plan', 'reader');
    model.release('a', 'reader');
    await model.sees('a', 'b', 'inner', 'plan', 'reader', 'same session');
    model.release('b', 'inner', 'plan', 'same session');
    const runs = await Promise.all(ids.map(service.ended));
    expect(runs.map(({ result }) => result.exitCode)).toEqual([0, 0, 0, 0, 0, 0]);
    expect(runs[4].result.text).toBe('same session is message 2');
  });

  test('a backlog on one folder holds up no other, and a session is not moved to the root unasked', async () => {
    const model = await heldModel();
    const box = sandbox({ 'a/x': '', 'b/x': '' });
    const service = await open([...model.args, '--allow', 'edit', '--concurrency', '3'], { box, env: model.env });
    const ids: string[] = [];
    for (let count = 0; count < 5; count++) ids.push(await service.submit({ message: 'a', dir: 'a' }));
    ids.push(await service.submit({ message: 'b', dir: 'b', sessionId: 's' }));
    await model.sees('a', 'b');
    model.release('a', 'b');
    for (const id of ids) expect((await service.ended(id)).result.exitCode).toBe(0);
    expect((await service.run({ sessionId: 's' })).result.error.message).toContain('began in b');
  });

  test('a folder that becomes a link while its run waits is refused', async () => {
    const box = sandbox();
    mkdirSync(join(box.dir, 'repo'));
    const service = await open(['--concurrency', '1'], { box });
    const running = await service.submit(hang);
    await service.reaches(running, 'step_start');
    const waiting = await service.submit({ model: 'script/demo', dir: 'repo' });
    rmSync(join(box.dir, 'repo'), { recursive: true });
    symlinkSync(box.home, join(box.dir, 'repo'));
    await service.cancel(running);
    const { result, all } = await service.ended(waiting);
    expect(result.terminalReason).toBe('invalid_input');
    expect(all('tool_start')).toEqual([]);
  });

  test('a reader that never reads holds up nothing, and one that keeps reconnecting gets each line once', async () => {
    const reasoning = 'é'.repeat(600_000);
    const turns = Array.from({ length: 6 }, (_, at) => ({
      reasoning,
      calls: [{ name: 'read', input: { filePath: `${at}` } }],
    }));
    const model = await serveModel('openai-compatible', [...turns, { text: 'Done' }], { checkHistory: false });
    const service = await open(['-m', model.model, '--thinking'], { box: sandbox(), env: model.env });
    const id = await service.submit({});
    const stuck = connect(Number(new URL(service.url).port), '127.0.0.1').on('error', () => {});
    stuck.pause().write(`GET /v1/runs/${id}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\n\r\n`);

    const seen: any[] = [];
    while (seen.at(-1)?.type !== 'invocation_complete') {
      const chunks: Uint8Array[] = [];
      for await (const chunk of (await service.api(`/v1/runs/${id}/events?after=${seen.length - 1}`)).body!) {
        if (chunks.push(chunk) && chunk.includes(10)) break;
      }
      seen.push(...parseEvents(Buffer.concat(chunks).toString()));
    }
    const { events, result } = await service.ended(id);
    expect(result.text).toBe('Done');
    expect(seen).toEqual(events);
    stuck.destroy();
  });

  test('a run is forgotten after its retention', async () => {
    const service = await open(['--retention', '500ms'], { box: sandbox() });
    const [kept, id] = [await service.submit(hang), await service.submit({ model: 'script/ok' })];
    await expect.poll(async () => (await service.api(`/v1/runs/${id}`)).status).toBe(404);
    expect(await (await service.api('/v1/runs')).json()).toMatchObject({ runs: [{ id: kept }] });
  });
}
