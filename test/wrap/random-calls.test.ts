import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type RunEvent, wrap } from '../../src/index.ts';
import { modelServer, type Turn, wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked } from '../support/truerun.ts';
import { call, done } from '../support/turns.ts';
import { scripted } from '../support/wrap.ts';

const turn = fc.constantFrom<Turn>(
  done,
  call('look'),
  call('task'),
  { text: 'Half', finish: 'length' },
  { status: 500 },
);
const step = fc.record({
  chat: fc.constantFrom('One', 'Two', 'Three'),
  tools: fc.constantFrom([], ['look', 'task']),
  answer: fc.array(
    fc.nat(5).map((at) => `call_${at}_0`),
    { maxLength: 1 },
  ),
  detach: fc.boolean(),
});

test(
  'however calls interleave, the stream verifies and its usage is what the server sent',
  { timeout: 120_000 },
  async () => {
    const box = sandbox();
    const calls = fc.array(fc.tuple(step, turn), { minLength: 3, maxLength: 10 });
    const property = fc.asyncProperty(fc.constantFrom(...wires), calls, async (wire, pairs) => {
      const turns = pairs.map(([, each]) => each);
      const server = await modelServer(wire, turns, { checkHistory: false });
      const command = scripted(pairs.map(([each]) => ({ wire, ...each })));
      const env = { ...box.env, ...server.env };
      const events: RunEvent[] = [];
      for await (const event of wrap({ command, env, dir: box.dir, sandbox: 'off', maxRetries: 20 }))
        events.push(event);
      await server.close();
      const { result } = checked(events);
      expect(['completed', 'agent_failed', 'output_limit', 'provider_unavailable'], result.error?.message).toContain(
        result.terminalReason,
      );
      expect(result.usage.calls).toBe(turns.length);
      expect(result.usage.inputTokens ?? 0).toBe(10 * turns.filter(({ status }) => !status).length);
    });
    await fc.assert(property, { seed: 15, numRuns: 50, endOnFailure: true });
  },
);
