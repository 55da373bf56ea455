import { expect } from 'vitest';
import type { clientOf } from './service.ts';

/** Reads `/metrics`. The result sums the series of a name that have these labels, and gives undefined if there is none. */
export async function scrape({ api }: Pick<ReturnType<typeof clientOf>, 'api'>) {
  const response = await api('/metrics');
  expect([response.status, response.headers.get('content-type')]).toEqual([200, expect.stringContaining('text/plain')]);
  const lines = (await response.text()).split('\n');
  return (name: string, labels: Record<string, string> = {}) => {
    const found = lines
      .filter((line) => /^\w+/.exec(line)?.[0] === name)
      .filter((line) => Object.entries(labels).every(([label, value]) => line.includes(`${label}="${value}"`)));
    return found.length > 0 ? found.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0) : undefined;
  };
}
