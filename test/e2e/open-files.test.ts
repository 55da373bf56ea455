import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { shell } from '../support/shell.ts';
import { serveModel } from '../support/truerun.ts';

const times = <T>(count: number, make: (at: number) => T) => Array.from({ length: count }, (_, at) => make(at));

async function runWithFewFiles(turns: Parameters<typeof serveModel>[1]) {
  const server = await serveModel('openai-compatible', turns);
  const line = `ulimit -n 256; truerun run --format json --allow bash --max-repeats 0 -m ${server.model} Go`;
  const { all, result } = (await shell(line, { box: sandbox({ 'a.txt': 'hit' }), env: server.env })).stream();
  expect(result.terminalReason).toBe('completed');
  return all('tool_use').map(({ part }) => part.state.output);
}

test('searches wait their turn, and leave room for reads', async () => {
  const calls = times(100, () => [
    { name: 'glob', input: { pattern: '*.txt' } },
    { name: 'grep', input: { pattern: 'hit', include: '*.txt' } },
    { name: 'read', input: { filePath: 'a.txt' } },
  ]).flat();
  const outputs = await runWithFewFiles([{ calls }, { text: 'Done.' }]);
  expect(outputs).toEqual(times(300, () => expect.stringMatching(/^a\.txt$|hit/)));
});

test('background commands wait their turn, and do not hold up a command in the foreground', async () => {
  const input = { command: 'until [ -e go ]; do sleep 0.2; done; echo ran', background: true, timeout: 60_000 };
  const calls = [
    ...times(150, () => ({ name: 'bash', input })),
    { name: 'bash', input: { command: 'touch go; echo ran' } },
  ];
  const outputs = await runWithFewFiles([{ calls }, ...times(152, () => ({ text: 'Waiting.' }))]);
  expect(outputs).toEqual(times(151, () => 'ran\n'));
});

test('a process that cannot start for lack of descriptors is an error that says so', async () => {
  const calls = times(30, () => ({ name: 'bash', input: { command: 'sleep 600 &' } }));
  const server = await serveModel('openai-compatible', [
    { calls: [{ name: 'glob', input: { pattern: '*' } }, ...calls, { name: 'glob', input: { pattern: '*' } }] },
    { text: 'Done.' },
  ]);
  const line = `ulimit -n 64; truerun run --format json --allow bash --max-repeats 0 -m ${server.model} Go`;
  const { stdout } = await shell(line, { env: server.env });
  expect(stdout).not.toContain('Cannot read properties');
  expect(
    server.requests[1]!.messages.flatMap(({ results }) => results)
      .slice(-2)
      .map(({ text }) => text),
  ).toEqual(times(2, () => expect.stringMatching(/could not start \(EMFILE\).*ulimit -n/)));
});
