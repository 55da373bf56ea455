import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { withoutKeys, registerSecrets } from '../../src/environment/credentials.ts';
import { ResourceLocks } from '../../src/frontends/service/executor/resource-locks.ts';
import { readLastLine, readLines } from '../../src/frontends/service/queue/local/run-file.ts';
import { sandbox } from '../support/sandbox.ts';

test('lines of any length come back whole, and a torn one never does', () => {
  const path = join(sandbox().dir, 'file');
  const line = fc.tuple(fc.constantFrom('a', 'é', '😀'), fc.oneof(fc.nat(3), fc.nat(70_000)));
  const property = fc.property(fc.array(line, { maxLength: 6 }), fc.constantFrom('', 'torn'), (shapes, torn) => {
    const lines = shapes.map(([letter, count]) => `${letter.repeat(count)}\n`);
    const bytes = Buffer.from(lines.join('') + torn);
    writeFileSync(path, bytes);
    const read: string[] = [];
    for (let page, offset = 0; offset < bytes.length; read.push(...page)) {
      [page, offset] = readLines(path, offset, bytes.length);
    }
    expect(read).toEqual(lines);
    expect(readLastLine(path, bytes.length)).toBe(torn || (lines.at(-1) ?? ''));
  });
  fc.assert(property, { seed: 6, numRuns: 60 });
});

test('work starts only after all earlier work with an overlapping claim has ended, even in failure', async () => {
  const claims = fc.subarray(['/r', '/r/a', '/r/a/x', '/r/ab', 'session 1', 'session 12']);
  const overlap = (a: string, b: string) => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
  const property = fc.asyncProperty(fc.scheduler(), fc.array(claims, { maxLength: 8 }), async (scheduler, all) => {
    const locks = new ResourceLocks();
    const ended = new Set<number>();
    const jumped: number[] = [];
    const taken = all.map((own, at) =>
      locks.withLocks(own, async () => {
        const open = all.slice(0, at).filter((_, earlier) => !ended.has(earlier));
        if (open.flat().some((held) => own.some((claim) => overlap(held, claim)))) jumped.push(at);
        await scheduler.schedule(Promise.resolve());
        ended.add(at);
        if (at % 3 === 0) throw new Error('It failed.');
      }),
    );
    await scheduler.waitFor(Promise.allSettled(taken));
    expect([jumped, ended.size]).toEqual([[], all.length]);
  });
  await fc.assert(property, { seed: 6 });
});

test("the queue's password is masked, and its URL is kept from tools", () => {
  const env = { TRUERUN_QUEUE: 'redis://user:a-long-password@queue:6379' };
  const secrets = new Secrets();
  registerSecrets(env, secrets);
  expect(secrets.mask(env.TRUERUN_QUEUE)).toBe('redis://user:[masked]@queue:6379');
  expect(withoutKeys({ TRUERUN_QUEUE: 'redis://queue' }, secrets)).toEqual({});
});
