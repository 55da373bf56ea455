// A server takes over the folder that a 1.0.0 server left.
import { createHash } from 'node:crypto';
import { test } from 'vitest';
import { serve } from '../support/service.ts';
import { copyToDataFolder } from './fixtures.ts';
import { prepareStoredRuns } from './stored-runs.ts';

test('the finished run is whole, the started one is lost, and the queued one runs once', async () => {
  const { box, launch, modelFlags, expectAllRuns } = await prepareStoredRuns('local');
  // This is how 1.0.0 named the folder for a --dir.
  const folder = createHash('sha256').update(box.dir).digest('hex').slice(0, 16);
  copyToDataFolder('local/service', `service/${folder}`, box);

  const server = await serve(modelFlags, launch);
  await expectAllRuns(server);
  await server.stop();
  await expectAllRuns(await serve(modelFlags, launch));
});
