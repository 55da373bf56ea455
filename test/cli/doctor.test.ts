import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { collector } from '../support/collector.ts';
import { serve } from '../support/network.ts';
import { sandbox } from '../support/sandbox.ts';
import { type Launch, truerun } from '../support/truerun.ts';

const KEY = 'key-5f0c1e77a9b34d28';

async function doctor(args: string[], launch: Launch = {}) {
  const { code, stdout, stderr } = await truerun(['doctor', ...args], {
    ...launch,
    env: { TRUERUN_SANDBOX: 'off', ...launch.env },
  });
  const rows = Array.from(stdout.matchAll(/^(\S+) +(\w+) +(.*)$/gm), ([, state, name, text]) => [
    name,
    `${state} ${text}`,
  ]);
  return {
    code,
    stdout,
    stderr,
    ...(Object.fromEntries(rows) as Record<'sandbox' | 'git' | 'model' | 'collector', string>),
  };
}

test('a machine that has all that is asked of it passes in four lines', async () => {
  const found = await doctor(['-m', 'script/demo']);
  expect(found.code, found.stderr).toBe(0);
  expect(found.stdout).toMatch(/^- +sandbox .*\nok +git +git version .*\nok +model .*\n- +collector .*\n$/);
});

test('a missing sandbox fails with both fixes, and missing git only warns', async () => {
  const env = { PATH: '/nonexistent' };
  const found = await doctor(['-m', 'script/demo', '--sandbox', 'on'], { env });
  expect(found.code).toBe(1);
  expect(found.sandbox).toMatch(/^FAIL .*apt-get install bubblewrap.*--sandbox off/);
  expect(await doctor(['-m', 'script/demo'], { env })).toMatchObject({ code: 0, git: expect.stringMatching(/^warn /) });
});

test('a sandbox that is installed but cannot start fails with its cause', async () => {
  const box = sandbox({ '../bin/bwrap': '#!/bin/sh\necho "bwrap: Can\'t mount proc on /newroot/proc" >&2; exit 1\n' });
  chmodSync(join(box.root, 'bin/bwrap'), 0o755);
  const found = await doctor(['-m', 'script/demo', '--sandbox', 'on'], { box, env: { PATH: join(box.root, 'bin') } });
  expect([found.code, found.sandbox]).toEqual([1, expect.stringMatching(/^FAIL .*systempaths=unconfined/)]);
});

test.each([
  ['anthropic', 'ANTHROPIC', 'x-api-key', 'models', 401],
  ['openai', 'OPENAI', 'authorization', 'models', 401],
  ['openai-compatible', 'OPENAI_COMPATIBLE', 'authorization', 'models', 401],
  ['openrouter', 'OPENROUTER', 'authorization', 'key', 401],
  ['google', 'GOOGLE_GENERATIVE_AI', 'x-goog-api-key', 'models', 400],
])('the key of %s is tried with one GET, and never shown', async (provider, prefix, header, path, refusal) => {
  const seen: string[] = [];
  const address = await serve((request, response) => {
    seen.push(`${request.method} ${request.url}`);
    response.writeHead(request.headers[header]?.includes(KEY) ? 200 : refusal).end('{"reason":"API_KEY_INVALID"}');
  });
  const withKey = (key: string) =>
    doctor(['-m', `${provider}/some-model`], {
      env: { [`${prefix}_BASE_URL`]: `http://${address}/v1`, [`${prefix}_API_KEY`]: key },
    });
  const [good, bad] = [await withKey(KEY), await withKey('key-0a1b2c3d4e5f6071')];
  expect([good.code, good.model]).toEqual([0, expect.stringMatching(/^ok /)]);
  expect([bad.code, bad.model]).toEqual([1, expect.stringMatching(`^FAIL .*Check ${prefix}_API_KEY`)]);
  expect(good.stdout + bad.stdout).not.toContain('key-');
  expect(seen).toEqual([`GET /v1/${path}`, `GET /v1/${path}`]);
});

test('a key that is missing or out of reach fails, and one that cannot be tried warns', async () => {
  const [gateway, broken] = await Promise.all([
    serve((_request, response) => response.writeHead(404).end()),
    serve((request) => request.socket.destroy()),
  ]);
  const model = ['-m', 'anthropic/some-model'];
  const at = (address: string) => ({ env: { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: `http://${address}` } });
  const found = await Promise.all([
    doctor([]),
    doctor(model),
    doctor(model, at(broken)),
    doctor(model, at(gateway)),
    doctor([], at(gateway)),
  ]);
  expect(found.map((each) => `${each.code} ${each.model}`)).toEqual(
    [
      /^1 FAIL No model/,
      /^1 FAIL .*Set ANTHROPIC_API_KEY/,
      /^1 FAIL Could not reach/,
      /^0 warn .*HTTP 404/,
      /^0 warn No model/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test('a collector is sent an empty batch, and one that refuses it fails', async () => {
  const [good, strict] = await Promise.all([
    collector(),
    collector({ answer: (response) => void response.writeHead(401).end() }),
  ]);
  const check = async (env: Launch['env']) => {
    const found = await doctor(['-m', 'script/demo'], { env });
    return `${found.code} ${found.collector}`;
  };
  expect(await check(good.env)).toMatch(/^0 ok .* takes traces/);
  expect(await check({ ...good.env, OTEL_TRACES_EXPORTER: 'none' })).toMatch(/^0 ok .* takes metrics/);
  expect([good.paths(), good.spans(), good.points()]).toEqual([['/v1/metrics', '/v1/traces'], [], []]);
  expect(await check(strict.env)).toMatch(/^1 FAIL .*OTEL_EXPORTER_OTLP_HEADERS/);
  expect(await check({ OTEL_EXPORTER_OTLP_ENDPOINT: 'not a url' })).toMatch(/^1 FAIL .*not an http/);
});
