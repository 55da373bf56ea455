import { expect, test } from 'vitest';
import { soak } from '../soak/soak.ts';

test('a slice of the soak finds nothing', async () => {
  const findings: string[] = [];
  const { kinds, endings, responses } = await soak([...Array(160).keys()], 'slice', (line) => findings.push(line));

  expect(findings).toEqual([]);
  expect([...kinds.keys()].toSorted()).toEqual(['checks', 'tenants', 'turns', 'wrap']);
  expect([...responses.keys()].toSorted()).toEqual(['corrupt', 'cut', 'none', 'refusal', 'reset', 'stall']);
  expect([...endings.keys()]).toEqual(expect.arrayContaining(['completed', 'stream_incomplete', 'idle_timeout']));
});
