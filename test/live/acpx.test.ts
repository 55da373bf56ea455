// A client that we did not write drives the agent. acpx speaks v1, and needs a newer Node than ours.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { program, serveModel } from '../support/truerun.ts';
import { conda, npm } from './tools.ts';

let [node, bin] = ['', ''];
beforeAll(async () => void ([node, bin] = await Promise.all([conda('nodejs=24'), npm('acpx@0.19.1')])));

const hang: Turn = { text: 'Thinking', end: 'hang' };
const touch: Turn = { calls: [{ name: 'bash', input: { command: 'echo ran > proof' } }] };

async function setUp(turns: Turn[]) {
  const server = await serveModel('openai-compatible', turns);
  const box = sandbox();
  const agent = [process.execPath, program, 'acp', '-m', server.model, '--max-retries', '0'].map((word) =>
    JSON.stringify(word),
  );
  const acpx = (...args: string[]) =>
    new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
      const options = { cwd: box.dir, env: { ...box.env, ...server.env } };
      const done = (error: { code?: unknown } | null, stdout: string, stderr: string) =>
        resolve({ code: error ? error.code : 0, stdout, stderr });
      execFile(
        join(node, 'node'),
        [join(bin, 'acpx'), '--agent', agent.join(' '), ...args],
        options,
        done,
      ).stdin!.end();
    });
  return { acpx, box, server };
}

test('an approved call runs, and the turn ends', async () => {
  const { acpx, box } = await setUp([touch, { text: 'Hello' }]);
  const { code, stdout } = await acpx('--approve-all', '--format', 'json', '--json-strict', 'exec', 'hi');
  expect(code).toBe(0);
  expect(JSON.parse(stdout.trim().split('\n').at(-1)!).result).toMatchObject({
    stopReason: 'end_turn',
    usage: { totalTokens: 30 },
  });
  expect(box.read('proof')).toBe('ran\n');
});

test('the answer is printed, and a denied call does not run', async () => {
  const { acpx, box } = await setUp([{ text: 'Hello' }, touch, { text: 'Refused' }]);
  expect(await acpx('--deny-all', '--format', 'quiet', 'exec', 'hi')).toMatchObject({ code: 0, stdout: 'Hello\n' });
  expect((await acpx('--deny-all', '--format', 'quiet', 'exec', 'hi')).code).toBe(5);
  expect(() => box.read('proof')).toThrow('ENOENT');
});

test('its timeout stops a turn that hangs', async () => {
  const { acpx } = await setUp([hang]);
  expect((await acpx('--timeout', '2', 'exec', 'hang')).code).toBe(3);
});

test.each([400, 401, 429, 500])('HTTP %i from the provider makes it exit non-zero', async (status) => {
  const { acpx } = await setUp([{ status }]);
  const { code, stdout, stderr } = await acpx('--approve-all', 'exec', 'hi');
  expect(code).toBe(1);
  expect(stdout + stderr).toContain(`HTTP ${status}`);
});

test('a lasting session is prompted, cancelled, prompted again and closed', async () => {
  const { acpx, server } = await setUp([hang, { text: 'Back' }]);
  expect((await acpx('sessions', 'new')).code).toBe(0);
  onTestFinished(async () => {
    await acpx('sessions', 'close');
  });
  expect((await acpx('--ttl', '5', 'prompt', '--no-wait', 'hang')).code).toBe(0);
  await vi.waitFor(() => expect(server.requests.length).toBe(1), 30_000);
  expect((await acpx('cancel')).code).toBe(0);
  expect(await acpx('--ttl', '5', '--format', 'quiet', 'prompt', 'again')).toMatchObject({ code: 0, stdout: 'Back\n' });
  expect(server.requests[1]!.raw).toContain('hang');
  expect((await acpx('sessions', 'close')).code).toBe(0);
});
