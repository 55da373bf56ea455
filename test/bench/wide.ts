// `npm run bench:wide [PATTERN]` times each feature at a usual size and at a large one. PATTERN picks rows by name.
import { availableParallelism, cpus } from 'node:os';
import { formatCount } from '../../src/util/text.ts';
import { sandbox } from '../support/sandbox.ts';
import { median, printTable } from './measure.ts';
import type { Sample } from './wide/rig.ts';
import { groups } from './wide/rows.ts';
import { serviceGroups } from './wide/service-rows.ts';
import { workspaceGroups } from './wide/workspace-rows.ts';

const MAX_RUNS = 7;
/** No further run of a job starts once its runs have taken this long. */
const ENOUGH_MS = 1000;

async function medians(once: () => Promise<Sample>): Promise<Required<Sample>> {
  const samples: Sample[] = [];
  const until = performance.now() + ENOUGH_MS;
  while (samples.length < MAX_RUNS && performance.now() < until) samples.push(await once());
  const of = (key: keyof Sample) => median(samples.map((sample) => sample[key] ?? 0));
  return { ms: of('ms'), cpuMs: of('cpuMs'), mb: of('mb'), sentBytes: of('sentBytes') };
}

const only = new RegExp(process.argv[2] ?? '');
const both = (values: number[]) => values.map((value) => formatCount(Math.round(value))).join(' → ');
const growth = ([usual, large]: number[]) => (large ? `×${(large / usual!).toFixed(1)}` : '');
const table: string[][] = [];

for (const { sizes, unit, prepare, rows } of [...groups, ...workspaceGroups, ...serviceGroups]) {
  const chosen = Object.entries(rows).filter(([name]) => only.test(name));
  const results = new Map(chosen.map(([name]) => [name, [] as Required<Sample>[]]));
  for (const size of chosen.length > 0 ? sizes : []) {
    let remove!: () => void;
    const box = sandbox({}, (cleanUp) => (remove = cleanUp as () => void));
    try {
      await prepare?.(box, size);
      for (const [name, job] of chosen) results.get(name)!.push(await medians(() => job(box, size)));
    } finally {
      remove();
    }
  }
  for (const [name, samples] of results) {
    const of = (key: keyof Sample) => samples.map((sample) => sample[key]);
    const sent = unit === 'turns' && `, ${both(of('sentBytes').map((bytes) => bytes / 1e6))} MB sent`;
    const input = unit && `${both(sizes)} ${unit}${sent || ''}`;
    const grown = growth(sent ? of('sentBytes') : sizes);
    table.push([name, input, both(of('ms')), both(of('cpuMs')), both(of('mb')), grown, growth(of('ms'))]);
    console.error(table.at(-1)!.join('  '));
  }
}

console.log(`\nNode ${process.version}; ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
printTable([['job', 'input', 'time, ms', 'CPU, ms', 'peak, MB', 'input grew', 'time grew'], ...table]);
