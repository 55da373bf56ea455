import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Processes } from '../../src/environment/processes.ts';

test('a command counts as running while each of its processes starts the next and exits', async () => {
  const processes = new Processes();
  onTestFinished(() => processes.kill());
  const handOver = 'next() { if [ $1 = 0 ]; then echo; exec sleep 600; fi; next $(($1 - 1)) & }; next 80';
  const child = await processes.spawn('/bin/sh', ['-c', handOver], { stdio: ['ignore', 'pipe', 'ignore'] });
  const progress = { isAtLast: false };
  child.stdout!.once('data', () => (progress.isAtLast = true));
  const answers = new Set<boolean>();
  while (!progress.isAtLast) answers.add(await setImmediate(processes.isRunning(child)));
  expect([...answers]).toEqual([true]);
});
