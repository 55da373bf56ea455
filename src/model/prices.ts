// The files in prices/ are a snapshot of @pydantic/genai-prices (MIT, see prices/LICENSE), which takes longer to load
// than a whole run should. `npx tsx test/model/snapshot-prices.ts` makes them again.
import type { ModelConfig } from '../options/config/schema.ts';
import { toTokenBuckets, type Cost, type Counts } from '../protocol/usage.ts';

export interface ModelFacts {
  contextWindow?: number;
  maxOutput?: number;
  /** Absent when there is no price. It gives null when the counts are unknown. */
  costOf?: (counts: Counts) => Cost | null;
}

/** Dollars per million tokens, from a day on, for a call with more input tokens than `above`. The last that fits wins. */
export type Rate = [from: string, above: number, input: number, output: number, cacheRead: number, cacheWrite: number];

/** Names are parted by spaces. `NAME*` also covers that model's dated and numbered releases. */
export type Row = [names: string, contextWindow: number | null, ...rates: Rate[]];

const google = (): Promise<{ default: unknown }> => import('./prices/google.json', { with: { type: 'json' } });

const snapshots = new Map<string, () => Promise<{ default: unknown }>>([
  ['google', google],
  ['google-vertex', google],
  ['anthropic', () => import('./prices/anthropic.json', { with: { type: 'json' } })],
  ['openai', () => import('./prices/openai.json', { with: { type: 'json' } })],
  ['azure', () => import('./prices/azure.json', { with: { type: 'json' } })],
  ['amazon-bedrock', () => import('./prices/aws.json', { with: { type: 'json' } })],
  ['openrouter', () => import('./prices/openrouter.json', { with: { type: 'json' } })],
]);

/** An ending that names one release of a model. Any other, such as `-mini`, may be a different model. */
export const RELEASE = /(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|00\d|latest)|-v\d(?::\d)?)$/;

/** What we know of a model's limits and price. Config beats the snapshot. */
export async function describeModel(provider: string, modelID: string, configured?: ModelConfig): Promise<ModelFacts> {
  const rows = ((await snapshots.get(provider)?.())?.default ?? []) as Row[];
  const [, window, ...listed] = rowFor(rows, modelID.toLowerCase()) ?? ['', null];
  const { limit, cost } = configured ?? {};
  const rates: Rate[] = cost
    ? [['', -1, cost.input, cost.output, cost.cache_read ?? cost.input, cost.cache_write ?? cost.input]]
    : listed;
  return {
    contextWindow: limit?.context ?? window ?? undefined,
    maxOutput: limit?.output,
    ...(rates.length > 0 && { costOf: (counts) => costOf(counts, rates) }),
  };
}

function rowFor(rows: Row[], id: string, mark = ''): Row | undefined {
  const wanted = [id + mark, `${id}*`];
  const row = rows.find(([names]) => names.includes(id) && names.split(' ').some((name) => wanted.includes(name)));
  return row ?? (RELEASE.test(id) ? rowFor(rows, id.replace(RELEASE, ''), '*') : undefined);
}

function costOf(counts: Counts, rates: Rate[]): Cost | null {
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
