// npm run soak -- RUNS SEED [FIRST] [KIND]
import { soak } from './soak.ts';

const [runs = '1000', seed = '1', first = '0', kind] = process.argv.slice(2);
if (!/^[1-9]\d*$/.test(runs) || !/^\d+$/.test(first)) {
  console.error('Usage: npm run soak -- RUNS SEED [FIRST] [KIND], where RUNS and FIRST are whole numbers.');
  process.exit(2);
}

const started = performance.now();
const numbers = Array.from({ length: Number(runs) }, (_, at) => Number(first) + at);
const { found, kinds, endings, responses } = await soak(numbers, seed, console.error, kind);

const list = (tally: Map<string, number>) =>
  [...tally]
    .toSorted(([, a], [, b]) => b - a)
    .map(([name, count]) => `${name} ${count}`)
    .join(', ');
console.log(
  `${runs} runs with seed ${seed} on Node ${process.version}, in ${Math.round((performance.now() - started) / 1000)}s`,
);
console.log(`kinds: ${list(kinds)}\nfaults in responses: ${list(responses)}\nendings: ${list(endings)}\n`);
for (const [name, count] of Object.entries(found)) console.log(`${name.padEnd(20)}${count}`);
process.exitCode = Object.values(found).some((count) => count > 0) ? 1 : 0;
