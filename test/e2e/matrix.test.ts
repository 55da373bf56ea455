import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { reasons } from '../../src/protocol/reasons.ts';
import { type Turns, wires } from '../support/model-server.ts';
import { trial, write } from '../support/trial.ts';
import { matrix } from './matrix.ts';

// Each row meets every wire in this process, and one wire in the built command.
const cases = matrix.flatMap(({ on = wires, ...row }, index) =>
  on.map((wire, at) => ({ ...row, wire, subprocess: at === index % on.length })),
);

test.concurrent.for(cases)('$when, on $wire, is $reason', async ({ wire, turns, setting, subprocess, ...row }) => {
  const { result, all, requests, created } = await trial(wire, turns, { maxRetries: 1, subprocess, ...setting });
  const succeeded = row.reason === 'completed';
  const account = result.error?.message;

  expect(result.terminalReason, account).toBe(row.reason);
  expect(result.exitCode).toBe(reasons[row.reason].exit);
  expect(all('message_complete')).toHaveLength(row.requests);
  expect(requests.filter((request) => request.rejected)).toEqual([]);
  expect(created).toEqual(row.ran ? ['new.txt'] : []);
  if (succeeded) expect(result.text).toBe(row.says ?? result.text);
  else expect([result.text, all('text'), account]).toEqual(['', [], expect.stringContaining(row.says ?? '')]);
});

test.concurrent.for(wires)('on %s, a cancel is never taken for a timeout or a fault of the provider', async (wire) => {
  const moments = [
    { end: 'no-headers' },
    { calls: [write], end: 'hang' },
    { status: 429, headers: { 'retry-after': '60' } },
  ] as const;
  for (const turn of moments) {
    const cancel = new AbortController();
    const turns = (() => (setTimeout(() => cancel.abort(), 50), turn)) as Turns;
    const subprocess = wire === 'google';
    const { result, requests, created } = await trial(wire, turns, { signal: cancel.signal, subprocess });
    expect([result.terminalReason, requests.length, created]).toEqual([
      subprocess ? 'interrupted' : 'cancelled',
      1,
      [],
    ]);
  }
});

function tableUnder(heading: string): string[][] {
  const page = readFileSync(new URL('../../docs/terminal-reasons.md', import.meta.url), 'utf8');
  const section = page.split(/^## /m).find((text) => text.startsWith(heading))!;
  const rows = section.split('\n').filter((line) => line.startsWith('|'));
  return rows.slice(2).map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
}

test('the docs list every reason as the source has it', () => {
  expect(tableUnder('The reasons')).toEqual(
    Object.entries(reasons).map(([reason, { meaning, exit, session = 'unknown' }]) => [
      `\`${reason}\``,
      meaning,
      String(exit ?? ''),
      exit ? `\`${session}\`` : '',
    ]),
  );
});

test('the docs list every row of the matrix', () => {
  expect(tableUnder("From a model's turn")).toEqual(
    matrix.map(({ when, reason, requests, on }) => [when, `\`${reason}\``, String(requests), on?.join(', ') ?? 'all']),
  );
});
