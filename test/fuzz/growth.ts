// npm run fuzz:growth -- RUNS SEED [NAME]
// Looks for inputs on which a parser's time grows faster than their size. Each is a short piece, repeated.
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { type Parser, parsers } from './parsers.ts';
import { textFrom } from './rounds.ts';

const [runs = '300', seed = '1', only = ''] = process.argv.slice(2);
const [SMALL, LARGE] = [15_000, 60_000];
/** Four times the input takes a linear parser four times as long, and a quadratic one sixteen times. */
const MAX_RATIO = 9;
/** Shorter times are mostly noise. */
const MIN_MS = 15;
const HANG_MS = 60_000;

/** The processor time in ms, which a busy machine changes less than the clock. */
async function measure(parser: Parser, text: string): Promise<number> {
  const before = process.cpuUsage();
  try {
    await runInNewContext('parse()', { parse: () => parser.parse(text) }, { timeout: HANG_MS });
  } catch (error: any) {
    if (error.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT' || error instanceof RangeError) return Infinity;
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

for (const [name, parser] of Object.entries<Parser>(parsers).filter(([each]) => each.includes(only))) {
  const [end, piece] = [textFrom(parser.tokens, 3), textFrom(parser.tokens, 3).filter(Boolean)];
  let found = 0;
  for (const shape of fc.sample(fc.tuple(end, piece, end), { seed: Number(seed), numRuns: Number(runs) })) {
    const [start, repeated, finish] = shape;
    const time = (size: number) => measure(parser, start + repeated.repeat(size / repeated.length) + finish);
    const first = await time(SMALL);
    if (first < MIN_MS) continue;
    const small = first === Infinity ? first : Math.min(first, await time(SMALL));
    if (small < MIN_MS) continue;
    const large = small === Infinity ? small : await time(LARGE);
    if (large < MAX_RATIO * small) continue;
    console.log(
      `${name}: ${JSON.stringify(shape)} took ${Math.round(small)} ms, and ${Math.round(large)} ms at 4 times the size`,
    );
    process.exitCode = 1;
    if (++found === 3) break;
  }
}
