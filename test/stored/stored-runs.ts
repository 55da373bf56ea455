// The checks on the three runs that 1.0.0's service left, which are the same for both back ends.
import { expect } from 'vitest';
import { addUsage } from '../../src/protocol/usage.ts';
import { sandbox } from '../support/sandbox.ts';
import type { clientOf } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';
import { done, read, resultsIn, together } from '../support/turns.ts';
import { readFixture, readRelocated } from './fixtures.ts';

type Client = ReturnType<typeof clientOf>;

/** The request that 1.0.0 was sent with the key. */
const idempotencyKey = { 'idempotency-key': 'review-17' };
const finishedRequest = {
  maxTurns: 5,
  outputSchema: { type: 'object', properties: { verdict: { type: 'string' } }, required: ['verdict'] },
  timeout: '10m',
  deny: ['bash'],
  dir: 'app',
  message: 'Judge the plan. ✓',
};

/** Makes a workspace and a model for the stored runs. The caller restores the data and starts the service. */
export async function prepareStoredRuns(backend: 'local' | 'valkey') {
  const box = sandbox({ 'app/plan.txt': 'Ship the parser first.', 'app/secret.txt': 'Not for the model.' });
  const model = await serveModel('anthropic', [together(read('plan.txt'), read('secret.txt')), done]);
  const [queued, started, finished] = JSON.parse(readFixture(`${backend}/answered-runs.json`)).runs;

  async function expectFinishedRunWhole(server: Client) {
    expect(await server.get(finished.id)).toMatchObject(finished);
    const events = await server.api(`/v1/runs/${finished.id}/events`);
    expect(await events.text()).toBe(readRelocated(`${backend}/answered-events.ndjson`, box));
    expect(await server.submit(finishedRequest, idempotencyKey)).toBe(finished.id);
    expect((await server.post({ ...finishedRequest, maxTurns: 4 }, idempotencyKey)).status).toBe(422);
  }

  async function expectQueuedRunDoneOnce(server: Client) {
    const { result } = await server.ended(queued.id);
    expect(result).toMatchObject({ exitCode: 0, text: 'Done.', sessionID: 'nightly', denials: 1 });
    expect(model.requests).toHaveLength(2);
    expect(model.requests[0].messages[0].text).toContain('Read the plan again.');
    // The stored request's folder and its deny rule both apply.
    expect(resultsIn(model.requests[1])[0]).toContain('Ship the parser first.');
    expect(model.requests[1].raw).not.toContain('Not for the model.');
  }

  async function expectRunsToBeTheOperators(server: Client, listed: any) {
    const get = async (path: string) => (await server.api(path)).json();
    expect(await get('/v1/runs?tenant=operator&state=done')).toEqual(listed);
    expect(await get('/v1/runs?reason=lost')).toMatchObject({ runs: [{ id: started.id }] });
    const usage = listed.runs.map(({ result }) => result.usage).reduce(addUsage);
    expect(await get('/v1/usage?by=tenant')).toMatchObject({
      rows: [
        { key: 'operator', runs: 3, usage: { ...usage, costUSD: usage.costUSD && expect.closeTo(usage.costUSD) } },
      ],
    });
  }

  async function expectAllRuns(server: Client) {
    await expectFinishedRunWhole(server);
    const { events, result } = await server.ended(started.id);
    expect(result).toMatchObject({ terminalReason: 'lost', exitCode: 75 });
    expect(events[0]).toMatchObject({ resource: { 'service.version': '1.0.0' } });
    await expectQueuedRunDoneOnce(server);
    const listed = await (await server.api('/v1/runs')).json();
    expect(listed).toMatchObject({ runs: [queued, started, finished].map((run) => ({ ...run, state: 'done' })) });
    await expectRunsToBeTheOperators(server, listed);
  }

  return { box, launch: { box, env: model.env }, modelFlags: ['-m', model.model], expectAllRuns };
}
