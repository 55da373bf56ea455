import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { MAX_BODY_BYTES } from '../../src/frontends/service/requests/request.ts';
import { flagName } from '../../src/options/spec.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve, token } from '../support/service.ts';
import { clientFor } from '../support/tenants.ts';
import { truerun } from '../support/truerun.ts';

async function expectProblem(response: Response, status: number, detail = '') {
  expect(await response.json()).toEqual({
    type: 'about:blank',
    title: expect.any(String),
    status,
    detail: expect.stringContaining(detail),
  });
  expect([response.status, response.headers.get('content-type')]).toEqual([status, 'application/problem+json']);
}

test('a made-up token is printed once, and all that the OpenAPI document lists but the probes needs it', async () => {
  const service = await serve([], { env: { TRUERUN_TOKEN: undefined } });
  const made = /stops: (\S+)/.exec(service.stderr())![1];
  const headers = { authorization: `Bearer ${made}` };
  const { paths }: any = await (await service.api('/openapi.json', { headers })).json();
  expect(Object.keys(paths)).toHaveLength(14);
  for (const [path, operations] of Object.entries<object>({ ...paths, '/openapi.json': { get: {} } })) {
    for (const [method, { security }] of Object.entries(operations)) {
      for (const authorization of ['', 'Bearer ', `Bearer ${token}`, `Bearer ${made}x`, made]) {
        const response = await service.api(path, { method, headers: { authorization } });
        if (security?.length === 0) expect(await response.json()).toEqual({ status: 'ok' });
        else await expectProblem(response, 401);
      }
    }
  }
  expect(service.url).toContain('127.0.0.1');
  expect((await service.stop()).stderr.split(made)).toHaveLength(2);
});

test('what is not a request gets a problem document that names the fault', async () => {
  const service = await serve(['-m', 'script/ok']);
  const message = 'Hello';
  const deep = `{"message":"x","outputSchema":{"type":"object","a":${'['.repeat(50_000)}${']'.repeat(50_000)}}}`;
  for (const [body, detail] of [
    [{}, 'message'],
    [{ message: ' ' }, 'message'],
    [[], 'object'],
    ['{"message":', 'JSON'],
    ['', 'JSON'],
    [deep, 'outputSchema'],
    ...['allow', 'config', 'file', 'baseURL', 'serverDeny', 'tenantPolicy', 'asked', 'tenant', 'setUp'].map((key) => [
      { message, [key]: [] },
      key,
    ]),
    [{ message, outputSchema: 'schema.json' }, 'outputSchema'],
    [{ message, maxTurns: 0 }, 'maxTurns'],
    [{ message, timeout: 'soon' }, 'duration'],
    [{ message, deny: ['not a rule'] }, 'not a rule'],
    [{ message, labels: { 'a b': 'c' } }, 'labels'],
    [{ message, labels: ['a=b'] }, 'labels'],
    [{ message, check: [' '] }, 'check must be'],
    [{ message, ref: 'main' }, 'ref needs a repo'],
    [{ message, repo: '.', dir: '.' }, 'repo or in a dir'],
    ...['--upload-pack=x', '+main:refs/heads/x', 'refs/heads/*', 'main:a'].map((ref) => [
      { message, repo: '.', ref },
      'ref must be',
    ]),
    [{ message, checkFirst: true }, 'checkFirst needs check.'],
    [{ message, checkFirst: true, check: ['true'], outputSchema: { type: 'object' } }, 'cannot go with outputSchema.'],
    [{ message, outputSchema: { type: 'object', required: 'name' } }, 'schema cannot be used'],
    [{ message, outputSchema: { type: 'object', $ref: '#/$defs/missing' } }, 'schema cannot be used'],
    [{ message, engine: 'toString' }, 'no engine'],
    [{ message, dir: 'a\0b' }, 'dir'],
  ] as [unknown, string][]) {
    await expectProblem(await service.post(body), 400, detail);
  }
  await expectProblem(await service.post({ message }, { 'content-type': 'text/plain' }), 415, 'application/json');
  const chunked = (text: string) => {
    const init = { method: 'POST', body: new Blob([text]).stream(), duplex: 'half' } as RequestInit;
    return service.api('/v1/runs', { ...init, headers: { 'content-type': 'application/json' } });
  };
  for (const send of [service.post, chunked]) await expectProblem(await send('x'.repeat(MAX_BODY_BYTES + 1)), 413);
  for (const path of ['/nope', '/v1/runs/nope', '/v1/runs/nope?wait=1m', '/v1/runs/..%2Flock/events']) {
    await expectProblem(await service.api(path), 404);
  }
  await expectProblem(await service.cancel('nope'), 404);
  for (const query of ['limit=0', 'state=lost', 'reason=done', 'label=team', 'status=done']) {
    await expectProblem(await service.api(`/v1/runs?${query}`), 400, query.split('=')[0]);
  }
  for (const path of ['runs/x?wait=soon', 'runs/x/events?after=x', 'usage?by=day', 'usage?since=2026-02-30']) {
    await expectProblem(await service.api(`/v1/${path}`), 400, /\?(\w+)/.exec(path)![1]);
  }
  expect(await (await service.api('/v1/runs')).json()).toEqual({ runs: [], next: null });
  for (const send of [service.post, chunked]) {
    expect((await send(`\ufeff${JSON.stringify({ message })}\r\n`)).status).toBe(202);
  }
});

test('a refusal names the field as the request spells it, and a default server has limits', async () => {
  const service = await serve(['-m', 'script/ok']);
  for (const field of [{ timeout: '5' }, { deny: ['a b'] }, { timeout: '500h' }, { timeout: 0 }, { maxCost: 1e6 }]) {
    const response = await service.post({ message: 'Hello', ...field });
    const { detail }: any = await response.json();
    expect([response.status, detail.split(' ')[0]]).toEqual([400, Object.keys(field)[0]]);
  }
  expect(await clientFor(service).refusal({ timeout: '2h' })).toContain('looser than the 1h that');
  const looser = await serve(['-m', 'script/ok', '--timeout', '0', '--max-cost', '2000000']);
  await looser.submit({ timeout: '500h', maxCost: 1e6 });
});

test('a limit is shown exactly, in the largest unit that fits', async () => {
  const { refusal } = clientFor(await serve(['-m', 'script/ok', '--timeout', '90m', '--idle-timeout', '1.5s']));
  expect(await refusal({ timeout: 0 })).toContain(' 90m ');
  expect(await refusal({ idleTimeout: '2s' })).toContain(' 1500ms ');
});

test("a run's error names the request's field, and no flag", async () => {
  const service = await serve(['-m', 'script/demo'], { box: sandbox({ 'a.md': 'Hello' }) });
  for (const fields of [
    { maxTurns: 1 },
    { maxTotalTokens: 1 },
    { timeout: '200ms', model: 'script/hang' },
    { requireChange: true },
    { requireTool: ['grep'], model: 'script/ok' },
    { requireTool: ['bash'] },
    { outputSchemaRetries: 0, outputSchema: { type: 'object', required: ['missing'] }, model: 'script/ok' },
  ]) {
    const { message } = (await service.run(fields)).result.error!;
    expect(message).toContain(Object.keys(fields)[0]);
    expect(message).not.toContain(flagName(Object.keys(fields)[0]));
  }
});

test('each route answers a wrong method with 405 and an unknown parameter with 400', async () => {
  const service = await serve();
  const { paths }: any = await (await service.api('/openapi.json')).json();
  for (const [path, operations] of Object.entries<object>(paths)) {
    const methods = Object.keys(operations).map((method) => method.toUpperCase());
    const wrong = await service.api(path, { method: 'PUT' });
    const allowed = wrong.headers.get('allow')!.split(', ');
    expect(allowed.filter((method) => method !== 'HEAD').toSorted(), path).toEqual(methods.toSorted());
    await expectProblem(wrong, 405);
    for (const method of path.startsWith('/v1/') ? methods : []) {
      await expectProblem(await service.api(`${path}?colour=red`, { method }), 400, 'colour');
    }
  }
});

test('a run fits the OpenAPI document, and a draining server takes no more', async () => {
  const service = await serve();
  const { id, events } = await service.run({ model: 'script/demo', labels: { team: 'a' } });
  const { components, paths }: any = await (await service.api('/openapi.json')).json();
  const fits = new Ajv2020({ strict: false }).compile({ components, $ref: '#/components/schemas/Run' });
  expect(fits(await service.get(id)), JSON.stringify(fits.errors)).toBe(true);
  expect(fits({ ...(await service.get(id)), result: {} })).toBe(false);
  const answerOf = (path: string) => {
    const [{ schema }] = Object.values<any>(paths[path].get.responses[200].content);
    return new Ajv2020({ strict: false }).compile({ components, ...schema });
  };
  const isEvent = answerOf('/v1/runs/{id}/events');
  expect(events.filter((event) => !isEvent(event))).toEqual([]);
  expect(isEvent({ type: 'text' })).toBe(false);
  for (const path of ['/v1/runs', '/v1/runs/{id}', '/v1/usage', '/v1/account', '/v1/queue']) {
    const answer = await (await service.api(path.replace('{id}', id))).json();
    expect([path, answerOf(path)(answer), answerOf(path)({})]).toEqual([path, true, false]);
  }

  await service.reaches(await service.submit({ model: 'script/hang' }), 'step_start');
  service.child.kill('SIGTERM');
  await service.sees('Draining', 'stderr');
  await expectProblem(await service.api('/readyz'), 503);
  await expectProblem(await service.post({ message: 'Hello' }), 503, 'shutting down');
  expect((await service.api('/healthz')).status).toBe(200);
});

test.each([
  [['serve', '--dir', 'nowhere'], 'nowhere'],
  [['serve', '--host', ''], '--host'],
  [['serve', '--concurrency', '0'], '--concurrency'],
  [['serve', '--queue', 'localhost'], 'redis://'],
  [['serve', '--retention', '99999999999y'], '100 years'],
  [['worker'], '--queue'],
])('%j does not start', async (args, text) => {
  expect(await truerun(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
});

test.each(['a', 'a'.repeat(40), 'change-me-my-token-here', 'é'.repeat(20)])('the token %s is refused', async (weak) => {
  const ended = await truerun(['serve', '--port', '0'], { env: { TRUERUN_TOKEN: weak } });
  expect(ended).toMatchObject({ code: 2, stderr: expect.stringContaining('TRUERUN_TOKEN') });
});
