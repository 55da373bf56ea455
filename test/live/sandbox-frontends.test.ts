// The sandbox under an editor and in the service.
import { expect, test } from 'vitest';
import { rig } from '../acp/rig.ts';
import { serve } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';
import { bash, done, resultsIn } from '../support/turns.ts';
import { workspace } from './sandbox-support.ts';

const env = { TRUERUN_SANDBOX: '' };
const asking = rig({ version: 2, env });
const allowing = rig({ version: 2, env, args: ['--allow', 'bash'] });

test('an editor has no sandbox while each command is asked about', async (context) => {
  const session = await asking(context, [done]);
  await session.turn('Go');
  await expect
    .poll(() => session.events().at(-1))
    .toMatchObject({ span: { attributes: { 'truerun.sandbox': 'off' } } });
});

test('an editor that allows the shell keeps one sandbox from prompt to prompt', async (context) => {
  const turns = [
    bash('echo kept > ~/a; mkdir .husky; sh -c "touch .husky/a"'),
    done,
    bash('cat ~/a; sh -c "cat .env"'),
    done,
  ];
  const session = await allowing(context, turns, { files: { '.env': 'PLANTED' } });
  await session.turn('Go');
  await session.turn('Go on');
  expect(resultsIn(session.requests.at(-1)).at(-1)).toMatch(/^kept\n.*Permission denied/);
  const endings = () =>
    session.events().flatMap((event) => (event.type === 'invocation_complete' ? event.terminalReason : []));
  await expect.poll(endings).toEqual(['check_failed', 'completed']);
});

test('a run of the service sees neither its neighbours nor what its request denies, and cannot edit unless the server may', async () => {
  const box = workspace({ 'one/a': 'own ', 'one/b': 'PLANTED', 'two/a': 'PLANTED' });
  const model = await serveModel('anthropic', [bash('sh -c "cat a b ../two/a; touch new"'), done]);
  const server = await serve(['-m', model.model, '--allow', 'bash'], box.launch(model.env));
  await server.run({ dir: 'one', deny: ['read:b'] });
  expect(resultsIn(model.requests.at(-1))[0]).toMatch(/^own .*b: Permission denied.*No such file.*Read-only/s);
});
