// The service's routes, on a server with many stored runs.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { RunResult } from '../../../src/protocol/events.ts';
import { storeRuns } from '../stored-runs.ts';
import { answer, type Group, type Measure } from './jobs.ts';
import { runOverHttp, withModel, withServer } from './rig.ts';

/** The time is that of the first request alone. CPU and memory still include the server's start. */
function timeRoute(path: string, expected: string): Measure {
  return async (box) => {
    let ms = 0;
    const sample = await withServer(box, [], async (api) => {
      const started = performance.now();
      assert((await api(path)).includes(expected), `${path} did not give ${expected}.`);
      ms = performance.now() - started;
    });
    return { ...sample, ms };
  };
}

export const serviceGroups: Group[] = [
  {
    sizes: [1000, 10_000],
    unit: 'stored runs',
    async prepare(box, count) {
      let result!: RunResult;
      await withModel(box, [answer], () => withServer(box, [], async (api) => void (result = await runOverHttp(api))));
      const folders = join(box.home, '.local/share/truerun/service');
      await storeRuns(count, result, { folder: join(folders, readdirSync(folders)[0]!) });
    },
    rows: {
      "a server's start": (box) => withServer(box, [], async () => {}),
      'a filtered page of runs': timeRoute('/v1/runs?tenant=team-10&reason=check_failed', 'team-10'),
      'usage by label': timeRoute('/v1/usage?by=label:pr', '"199"'),
      '`/metrics`': timeRoute('/metrics', 'truerun_'),
      "the console's page": timeRoute('/', '<script'),
    },
  },
];
