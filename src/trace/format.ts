import { sumTokens, type Usage } from '../protocol/usage.ts';
import { formatCount } from '../util/text.ts';

/** `840ms`, `12.3s`, `4m 05s`, `2h 07m`. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const [count, big, small] = seconds < 3600 ? [seconds, 'm', 's'] : [Math.round(seconds / 60), 'h', 'm'];
  return `${Math.floor(count / 60)}${big} ${String(count % 60).padStart(2, '0')}${small}`;
}

export function formatCost(usd: number): string {
  return usd > 0 && usd < 0.0001 ? '<$0.0001' : `$${usd.toFixed(usd < 1 ? 4 : 2)}`;
}

/** `1,204 in / 88 out`. A lower bound says so, and what is unknown is never shown as 0. */
export function formatTokens({ status, inputTokens, outputTokens }: Usage): string {
  if (status === 'none') return 'no model calls';
  if (status === 'missing') return 'tokens unknown';
  const count = (tokens: number | null): string => (tokens === null ? '?' : formatCount(tokens));
  return `${status === 'partial' ? 'at least ' : ''}${count(inputTokens)} in / ${count(outputTokens)} out`;
}

/** `1,204 in / 88 out, $0.0041`. It says "at least" only once, and leaves out a cost that is unknown. */
export function formatUsage(usage: Usage): string {
  const { status, costUSD } = usage;
  if (status === 'none' || status === 'missing' || costUSD === null) return formatTokens(usage);
  return `${formatTokens(usage)}, ${status === 'partial' ? formatCost(costUSD) : formatKnownCost(usage)}`;
}

/** `$0.0041`, `at least $0.0041` or `unknown`. */
export function formatKnownCost({ costUSD, costStatus }: Pick<Usage, 'costUSD' | 'costStatus'>): string {
  return costUSD === null ? 'unknown' : `${costStatus === 'partial' ? 'at least ' : ''}${formatCost(costUSD)}`;
}

/** Input and output together: `1,292`, `at least 1,292` or `unknown`. */
export function formatTotalTokens(usage: Usage): string {
  if (usage.status === 'missing') return 'unknown';
  return `${usage.status === 'partial' ? 'at least ' : ''}${formatCount(sumTokens(usage))}`;
}

/** `87.5%`. It is `100%` only if every run passed, and `0%` only if none did. */
export function formatPassRate(passed: number, runs: number): string {
  const tenths = Math.round((1000 * passed) / runs);
  return `${Math.min(Math.max(tenths, passed > 0 ? 1 : 0), passed < runs ? 999 : 1000) / 10}%`;
}
