// Checks and set-up in real sandboxes.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { BUGGY, FIX, project } from '../checks/project.ts';
import { describeChecks } from '../checks/suite.ts';
import { MACHINES, workspace } from './sandbox-support.ts';

const create = (files: Record<string, string> = BUGGY) => project(files, { isSandboxed: true });
const CHECKOUT = ['--checkout', 'HEAD'];

describeChecks(true);

test.each([[[]], [CHECKOUT]])(
  "a check sees what set-up left in the home and /tmp, and nothing of the agent's, with %j",
  async (flags) => {
    const { code, checks, all } = await create().run(
      [
        'cat ~/a /tmp/a; for file in ~/a /tmp/a ~/b /tmp/b; do echo agent > $file; done; setsid sleep 600 >/dev/null 2>&1 &',
      ],
      [...flags, '--setup', 'echo home > ~/a; echo tmp > /tmp/a', '--check', 'cat ~/[ab] /tmp/[ab]; ! pgrep -x sleep'],
    );
    expect([code, checks[0]!.output]).toEqual([0, 'home\ntmp\n']);
    expect(all('tool_use')[0]!.part.state).toMatchObject({ output: 'home\ntmp\n' });
  },
);

test('set-up and checks get no credentials, and may write where the agent may not', async () => {
  const box = create({ ...BUGGY, '.gitignore': '.env\n' });
  box.write('.env', 'PLANTED');
  const look = (name: string) => `echo "[$NPM_TOKEN]$(cat .env 2>/dev/null)"; touch ${name}`;
  const flags = ['--deny', 'edit', '--setup', look('by-setup'), '--check', look('by-check')];
  const { code, all, checks } = await box.run(['touch by-agent'], flags, { NPM_TOKEN: 'npm_0123456789abcdef' });
  expect([code, all('setup_complete')[0]!.output, checks[0]!.output]).toEqual([0, '[]\n', '[]\n']);
  expect(box.sh('ls by-*')).toBe('by-check\nby-setup\n');
});

test('in a private checkout, set-up may write guarded paths, and an agent that may not edit may still run commands', async () => {
  const flags = [...CHECKOUT, '--deny', 'edit', '--setup', 'touch .husky/made'];
  const { code, changed } = await create({ '.husky/pre-commit': '' }).run(['touch built .husky/planted'], flags);
  expect([code, changed]).toEqual([0, ['added built']]);
});

test("a workflow that the agent's code creates during a check fails the run", async () => {
  const { reason, error } = await create().run(
    [],
    ['--check', 'mkdir -p .github/workflows; touch .github/workflows/a.yml'],
  );
  expect([reason, error]).toEqual(['check_failed', expect.stringContaining('.github/workflows')]);
});

test('set-up reaches a service of the host only if a rule opens it, and the run then has side effects', async () => {
  const server = createServer((_request, response) => response.end('served'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  const flags = [...CHECKOUT, '--setup', `curl -sSf --noproxy '' -x "$HTTP_PROXY" http://localhost:${port}`];
  const refused = await create().run([FIX], flags);
  expect([refused.reason, refused.all('network_refused').length, refused.result.sideEffects]).toEqual([
    'setup_failed',
    1,
    false,
  ]);
  expect(refused.error).toContain(`--allow net:localhost:${port}`);
  const opened = await create().run([FIX], [...flags, '--allow', `net:localhost:${port}`]);
  expect([opened.code, opened.all('setup_complete')[0]!.output, opened.result.sideEffects]).toEqual([
    0,
    'served',
    true,
  ]);
});

test('a file that the agent leaves unreadable is neither lost from the patch in silence nor shown as deleted', async () => {
  const box = workspace({ old: 'old\n', other: 'old\n', 'locked-before': 'old\n' }, MACHINES.at(-1));
  box.host('git init -q; git add old other; git commit -qm start; chmod 0 locked-before');
  const { result } = await box.run(['echo new | tee old other added; chmod 0 old added'], ['--patch', '../out']);
  expect(result).toMatchObject({ terminalReason: 'output_failed', changes: [{ path: 'other' }] });
  expect(result.error?.message).toMatch(
    /leaves out added, which has no read permission, old, which has no[^,]*\. Make/,
  );
  expect(box.read('../out').match(/^diff .*/gm)).toEqual(['diff --git a/other b/other']);
});

test.for(MACHINES)('a check sees what set-up added to a cache, and not what the agent did, $name', async (machine) => {
  const box = workspace({ 'package.json': '{}' }, machine);
  box.plant('home/.npm/_cacache/warm', 'warm\n');
  box.host('git init -q; git add -A; git commit -qm start');
  const cache = '~/.npm/_cacache';
  const { code, outputs, all } = await box.run(
    [`cat ${cache}/*; echo agent | tee ${cache}/added ${cache}/planted > /dev/null; echo >> package.json`],
    [...CHECKOUT, '--patch', 'out', '--setup', `echo set-up >> ${cache}/added`, '--check', `cat ${cache}/*`],
  );
  expect([code, outputs[0], all('check_complete')[0]?.output]).toEqual([0, 'set-up\nwarm\n', 'set-up\nset-up\nwarm\n']);
  expect(box.host(`ls ${cache}; ls "$TMPDIR"`)).toBe('warm\n');
});
