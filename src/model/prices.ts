// The files in prices/ are a snapshot of Pydantic's genai-prices (MIT, see prices/LICENSE). `npm run prices` makes
// them again.
import type { ModelConfig } from '../options/config/schema.ts';
import { toTokenBuckets, type Cost, type Counts } from '../protocol/usage.ts';
import { dialects, findBuiltInProvider } from './providers/index.ts';

/** A model's limits and price. */
export interface ModelFacts {
  contextWindow?: number;
  inputLimit?: number;
  /** Absent when there is no price. It gives null when the counts are unknown. */
  computeCost?: (counts: Counts) => Cost | null;
}

/** Dollars per million tokens, from a day on, for a call with more input tokens than `above`. The last that fits wins. */
export type Rate = [from: string, above: number, input: number, output: number, cacheRead: number, cacheWrite: number];

/** One model in a snapshot. Its names are separated by spaces. `NAME*` also covers that model's dated and numbered releases. */
export type PriceRow = [names: string, contextWindow: number | null, ...rates: Rate[]];

/** A suffix that names one release of a model. Any other, such as `-mini`, may be a different model. */
const RELEASE = /(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|00\d|latest)|-v\d(?::\d)?)$/;

/** What we know of a model's limits and price. Config takes precedence over the snapshot. */
export async function describeModel(provider: string, modelID: string, configured?: ModelConfig): Promise<ModelFacts> {
  const rows = ((await findBuiltInProvider(provider)?.prices?.())?.default ?? []) as PriceRow[];
  const { limit, cost, family = modelID } = configured ?? {};
  const row = findRow(rows, modelID.toLowerCase()) ?? findRow(rows, family.toLowerCase());
  const [, window, ...listed] = row ?? ['', null];
  const contextWindow = limit?.context ?? window ?? undefined;
  const rates: Rate[] = cost
    ? [['', -1, cost.input, cost.output, cost.cache_read ?? cost.input, cost.cache_write ?? cost.input]]
    : listed;
  return {
    contextWindow,
    inputLimit:
      limit?.input ?? dialects.map((dialect) => dialect.getInputLimit?.(family, contextWindow ?? 0)).find(Boolean),
    ...(rates.length > 0 && { computeCost: (counts) => applyRates(counts, rates) }),
  };
}

function findRow(rows: PriceRow[], id: string, mark = ''): PriceRow | undefined {
  const wanted = [id + mark, `${id}*`];
  const row = rows.find(([names]) => names.includes(id) && names.split(' ').some((name) => wanted.includes(name)));
  return row ?? (RELEASE.test(id) ? findRow(rows, id.replace(RELEASE, ''), '*') : undefined);
}

function applyRates(counts: Counts, rates: Rate[]): Cost | null {
  const tokens = toTokenBuckets(counts);
  if (!tokens) return null;
  const today = new Date().toISOString();
  const [, , input, output, read, write] = rates.findLast(
    ([from, above]) => from <= today && above < (counts.inputTokens ?? 0),
  )!;
  const priced = (count: number | null, price: number): number => ((count ?? 0) * price) / 1e6;
  return {
    input: priced(tokens.input, input),
    output: priced(counts.outputTokens, output),
    cache: { read: priced(tokens.cache.read, read), write: priced(tokens.cache.write, write) },
  };
}
