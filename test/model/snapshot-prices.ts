// Writes src/model/prices/ from @pydantic/genai-prices. Run it after upgrading that package:
//   npx tsx test/model/snapshot-prices.ts
import { execFileSync } from 'node:child_process';
import { copyFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { calcPrice, findProvider, type MatchLogic, type ModelInfo, type ModelPrice } from '@pydantic/genai-prices';
import { RELEASE, type Rate, type PriceRow } from '../../src/model/prices.ts';

export const providers = ['anthropic', 'aws', 'azure', 'google', 'openai', 'openrouter'];

const BEDROCK_REGIONS = ['', 'us.', 'eu.', 'apac.', 'au.', 'jp.', 'us-gov.', 'global.'];
const RELEASES = ['-20990101', '-2099-01-01', '@20990101', '-009', '-v1:0'];

const modelsOf = (providerId: string) => findProvider({ providerId })!.models;

/**
 * The package matches loosely, so `gemini-9-flash-lite` could get the price of `gemini-9-flash`. We keep only the names
 * that its rules spell out, and ask it which model each one is.
 */
export function snapshot(providerId: string): PriceRow[] {
  const sources = [providerId, ...(findProvider({ providerId })!.fallback_model_providers ?? [])];
  const resolve = (name: string) => calcPrice({}, name, { providerId })?.model;
  const names = new Map<ModelInfo, string[]>();
  for (const name of new Set(sources.flatMap(modelsOf).flatMap((model) => spellings(model, providerId)))) {
    const model = resolve(name);
    if (!model || name.includes(' ')) continue;
    const hasReleases = RELEASES.some((release) => resolve(name + release) === model);
    names.set(model, [...(names.get(model) ?? []), hasReleases ? `${name}*` : name]);
  }
  return [...names].flatMap(([model, all]): PriceRow[] => {
    const rates = ratesOf(model);
    const needed = all.filter((name) => !all.includes(`${stemOf(name)}*`) || `${stemOf(name)}*` === name);
    return rates ? [[needed.join(' '), windowOf(model, providerId), ...rates]] : [];
  });
}

const stemOf = (name: string) => name.replace(/\*$/, '').replace(RELEASE, '');

function spellings(model: ModelInfo, providerId: string): string[] {
  const literal = literals(model.match);
  if (providerId !== 'aws') return [model.id, ...literal].map((name) => name.toLowerCase());
  const bare = model.id.replace(/^(regional|global)\./, '');
  const forms = [bare, stemOf(bare), ...literal.filter((name) => bare.startsWith(name))];
  return forms.flatMap((name) => BEDROCK_REGIONS.map((region) => region + name));
}

function literals(match: MatchLogic): string[] {
  if ('or' in match) return match.or.flatMap(literals);
  if ('and' in match) return match.and.flatMap(literals);
  return 'regex' in match ? [] : Object.values(match).map((text) => text.replace(/[-@]$/, ''));
}

/** Some models, Gemini Pro among them, have a window only in OpenRouter's row for them. */
function windowOf(model: ModelInfo, providerId: string): number | null {
  const twin = modelsOf('openrouter').find(({ id }) => id === `${providerId}/${model.id}`);
  return model.context_window ?? twin?.context_window ?? null;
}

/** Undefined for a model that is not charged for by its input and output tokens alone, such as one for speech. */
function ratesOf({ prices }: ModelInfo): Rate[] | undefined {
  const rates: Rate[] = [];
  for (const { constraint, prices: price } of Array.isArray(prices) ? prices : [{ constraint: undefined, prices }]) {
    const free = Object.keys(price).length === 0;
    const byToken = 'input_mtok' in price && 'output_mtok' in price && !('output_reasoning_mtok' in price);
    if (constraint?.type === 'time_of_date' || !(free || byToken)) return undefined;
    const { input_mtok: input, output_mtok: output, cache_read_mtok = input, cache_write_mtok = input } = price;
    const columns = [input, output, cache_read_mtok, cache_write_mtok];
    const starts = columns.flatMap((column) => (typeof column === 'object' ? column.tiers.map((t) => t.start) : []));
    for (const above of [...new Set([-1, ...starts])].toSorted((a, b) => a - b)) {
      rates.push([constraint?.start_date ?? '', above, ...columns.map((column) => priceAt(column, above))] as Rate);
    }
  }
  return rates;
}

function priceAt(price: ModelPrice[string], above: number): number {
  if (typeof price !== 'object') return price ?? 0;
  return price.tiers.findLast((tier) => tier.start <= above)?.price ?? price.base;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const folder = fileURLToPath(new URL('../../src/model/prices', import.meta.url));
  for (const provider of providers) writeFileSync(`${folder}/${provider}.json`, JSON.stringify(snapshot(provider)));
  copyFileSync(new URL('../../node_modules/@pydantic/genai-prices/LICENSE', import.meta.url), `${folder}/LICENSE`);
  execFileSync('npx', ['oxfmt', folder]);
}
