import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type * as Library from '../../src/index.ts';
import type { RunResult } from '../../src/protocol/events.ts';
import { startAcp } from '../support/acp-client.ts';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { checked, parseEvents, run, serveModel } from '../support/truerun.ts';

const library = (await import(new URL('../../dist/lib/index.js', import.meta.url).href)) as typeof Library;

const read: Turn = { calls: [{ name: 'read', input: { filePath: 'a.txt' } }] };
const http = (status: number): Turn => ({ status, headers: { 'retry-after-ms': '1' } });

// The last turn repeats. Each one that is answered uses 10 tokens of input and 5 of output.
// prettier-ignore
const rows = [
  { fault: 'HTTP 500 once', turns: [http(500), { text: 'Done.' }], reason: 'completed', usage: 'partial', input: 10, stop: 'end_turn' },
  { fault: 'an error finish', turns: [read, { text: 'Half', finish: 'error' }], reason: 'model_error', usage: 'reported', input: 20, code: -32603 },
  { fault: 'a blocked answer', turns: [{ finish: 'content-filter' }], reason: 'content_filter', usage: 'reported', input: 10, stop: 'refusal' },
  { fault: 'an answer that never fits', turns: [{ text: 'And', finish: 'length' }], reason: 'output_limit', usage: 'reported', input: 30, stop: 'max_tokens' },
  { fault: 'calls without end', turns: [read], reason: 'turn_limit', usage: 'reported', input: 40, stop: 'max_turn_requests' },
  { fault: 'HTTP 401', turns: [http(401)], reason: 'auth', usage: 'missing', input: null, code: -32000 },
  { fault: 'HTTP 402 after a call', turns: [read, http(402)], reason: 'quota', usage: 'partial', input: 10, code: -32003 },
  { fault: 'HTTP 429, held', turns: [http(429)], reason: 'rate_limit', usage: 'missing', input: null, code: -32603 },
] satisfies { turns: Turn[]; [key: string]: unknown }[];

const verdictOf = ({ status, terminalReason, exitCode, retryable, usage }: RunResult) => ({
  status,
  terminalReason,
  exitCode,
  retryable,
  usage,
});

test('the command line, the library, ACP and HTTP give the same reason and usage for the same fault', async () => {
  // Each run's message names a script of its own.
  const scripts = new Map<string, Turn[]>();
  const server = await serveModel('openai-compatible', ({ raw }) => {
    const turns = scripts.get(/script-\d+/.exec(raw)![0])!;
    return turns.length > 1 ? turns.shift()! : turns[0]!;
  });
  const { model, env } = server;
  const box = sandbox({ 'a.txt': 'a' });
  const flags = ['-m', model, '--max-retries', '1', '--max-turns', '4'];
  const events = join(box.root, 'acp.ndjson');
  const [acp, service] = await Promise.all([
    startAcp({ box, env, args: [...flags, '--events', events] }),
    serve(flags, { box, env }),
  ]);

  for (const { fault, turns, reason, usage, input, stop = 'error', code } of rows) {
    const message = () => {
      const name = `script-${scripts.size}`;
      scripts.set(name, [...turns]);
      return name;
    };
    const options = { model, maxRetries: 1, maxTurns: 4, dir: box.dir, env: { ...box.env, ...env } };
    const [command, called, served, prompted] = await Promise.all([
      run([...flags, message()], { box, env }),
      library.run({ ...options, message: message() }).result,
      service.run({ message: message() }),
      acp.open().then((session) => session.turn(message())),
    ]);
    const lines = parseEvents(readFileSync(events, 'utf8'));
    const recorded = checked(lines.slice(lines.findLastIndex(({ seq }) => seq === 0)));

    const verdict = verdictOf(command.result);
    expect(verdict, fault).toMatchObject({ terminalReason: reason, usage: { status: usage, inputTokens: input } });
    expect([called, served.result, recorded.result].map(verdictOf), fault).toEqual([verdict, verdict, verdict]);
    expect([prompted.stopReason, prompted.error?.code], fault).toEqual([stop, code]);
    expect(prompted.usage?.inputTokens ?? null, fault).toBe(input);
  }
  // It would otherwise restore its events file while the folder is being removed.
  await acp.end();
});
