import { defineConfig } from 'vitest/config';
import { browserBundle } from './browser-bundle.ts';

// Vitest's reporter needs this to show a failure, and Node 20 lacks it.
Map.groupBy ??= <Key, Item>(items: Iterable<Item>, keyOf: (item: Item, index: number) => Key): Map<Key, Item[]> =>
  [...items].reduce((groups, item, index) => {
    const key = keyOf(item, index);
    return groups.set(key, [...(groups.get(key) ?? []), item]);
  }, new Map<Key, Item[]>());

/** A poll waits for a condition and not for speed. Vitest would give up after one second. */
const expect = { poll: { timeout: 30_000 } };

export default defineConfig({
  test: {
    // Most tests wait on a child process or a timer, so more of them run than there are cores.
    maxWorkers: 4,
    globalSetup: 'test/support/build.ts',
    projects: [
      {
        plugins: [browserBundle],
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/live/**'],
          testTimeout: 60_000,
          isolate: false,
          expect,
        },
      },
      {
        plugins: [browserBundle],
        test: {
          name: 'live',
          include: ['test/live/**/*.test.ts'],
          fileParallelism: false,
          testTimeout: 600_000,
          hookTimeout: 1_500_000,
          expect,
        },
      },
    ],
  },
});
