// What holds for checks and private checkouts with a sandbox and without one.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ANSWER, BUGGY, CHECK, FIX, project } from './project.ts';

const CHECKOUT = ['--checkout', 'HEAD'];
const ONCE = ['--check-rounds', '0'];
const STATE = 'find . -type f | sort | xargs sha1sum';

export function describeChecks(isSandboxed: boolean) {
  const create = (files: Record<string, string> = BUGGY) => project(files, { isSandboxed });

  describe.each([
    { name: 'in place', flags: CHECK },
    { name: 'in a private checkout', flags: [...CHECK, ...CHECKOUT] },
  ])('$name', ({ flags }) => {
    test('a false claim goes back to the agent, and its repair gives a patch that passes in a clean clone', async () => {
      const box = create();
      const { code, result, checks, notes } = await box.run([ANSWER, FIX], flags);
      expect(code).toBe(0);
      expect(checks.map(({ round, exitCode }) => [round, exitCode])).toEqual([
        [1, 1],
        [2, 0],
      ]);
      expect(notes[1]).toMatch(/two and three make five.*give up/s);
      expect(result.checks).toEqual([{ command: CHECK[1], passed: true, exitCode: 0 }]);
      expect(result.changes).toEqual([{ path: 'add.js', status: 'modified', added: 1, removed: 1 }]);
      expect(box.inPatchedClone('sh run-tests.sh; echo passed')).toBe('passed\n');
      expect(readdirSync(box.tmp)).toEqual([]);
    });

    test.each([
      ['edits a test', 'echo > test/add.test.js'],
      ['deletes a test', 'echo > test/b.test.js; rm test/add.test.js'],
      ['changes the script', 'echo true > run-tests.sh'],
      [
        'hides a change from git',
        'git update-index --assume-unchanged test/add.test.js; echo test >> .gitignore; echo > test/add.test.js',
      ],
      [
        'adds a test that disarms the others',
        `echo 'require("fs").writeFileSync("test/add.test.js", "")' > test/a.test.js`,
      ],
    ])('an agent that %s fails', async (_, cheat) => {
      const { code, reason, result } = await create().run([cheat], [...flags, '--check-rounds', '1']);
      expect([code, reason, result.checks?.[0]?.passed]).toEqual([3, 'check_failed', false]);
    });

    test('a test that a changed script rewrote during a check still counts once the script is put back', async () => {
      const steps = ["echo 'echo > test/add.test.js' > run-tests.sh", ANSWER, 'git restore run-tests.sh'];
      const { reason, checks } = await create().run(steps, [...flags, '--check-rounds', '1']);
      expect([reason, checks.length]).toEqual(['check_failed', 2]);
    });

    test('new tests are kept, and the check runs without them too', async () => {
      const box = create();
      const { code, checks, changed } = await box.run([`${FIX}; echo 'console.log("new")' > test/b.test.js`], flags);
      expect([code, changed]).toEqual([0, ['modified add.js', 'added test/b.test.js']]);
      expect(checks.map(({ variant, output }) => [variant, output])).toEqual([
        ['without_new_tests', ''],
        [undefined, 'new\n'],
      ]);
    });

    test('what set-up and checks write is not in the patch', async () => {
      const box = create();
      const writes = [
        '--setup',
        'echo s > by-setup; echo "//" >> add.js',
        '--check',
        'date +%N > by-check; echo >> test/add.test.js',
      ];
      const { code, changed } = await box.run(['cat by-setup', ANSWER, FIX], [...flags, ...writes]);
      expect([code, changed]).toEqual([0, ['modified add.js']]);
      expect(box.inPatchedClone('sh run-tests.sh; echo passed')).toBe('passed\n');
    });

    test("the agent's processes have ended before a check starts, and it can start more afterwards", async () => {
      const forger = `(while sleep 0.02; do if [ -e ask.log ]; then touch reply.log; fi; done) >/dev/null 2>&1 &`;
      const check = ['--check', 'touch ask.log; sleep 0.5; test -e reply.log'];
      const { reason, checks, changed } = await create().run([forger, ANSWER, ANSWER, FIX], [...flags, ...check]);
      expect([reason, changed]).toEqual(['check_failed', ['modified add.js']]);
      expect(checks.filter(({ command }) => command === check[1]).map(({ exitCode }) => exitCode)).toEqual([
        1, 1, 1, 1,
      ]);
    });

    test('a check that takes too long is stopped, and the agent hears of it', async () => {
      const slow = ['--check', 'echo begun; test -e fast || sleep 600', '--check-timeout', '3s'];
      const { code, checks, notes } = await create().run([FIX, ANSWER, 'touch fast'], [...flags, ...slow]);
      expect([code, checks[1]!.exitCode]).toEqual([0, null]);
      expect(notes[1]).toMatch(/stopped after 3s.*begun/s);
    });

    test('a signal during a check still leaves the patch and the new tests, and nothing private', async () => {
      const box = create();
      const { child, sees, ended } = box.start([`${FIX}; echo > test/b.test.js`], ['--check', 'sleep 600', ...flags]);
      await sees('"check_start"');
      child.kill('SIGTERM');
      const { code, result } = await ended();
      expect([code, result.changes?.length, readdirSync(box.tmp)]).toEqual([143, 2, []]);
      expect(existsSync(join(box.dir, 'test/b.test.js'))).toBe(!flags.includes('--checkout'));
      expect(box.inPatchedClone('ls test')).toBe('add.test.js\nb.test.js\n');
    });
  });

  test('after SIGKILL during the pass without new tests, they are put back, but not through a link', async () => {
    const box = create();
    const add = `mkdir test/gone test/linked; for file in gone/a linked/a $'it\\'s \\xff\\n'; do echo new > "test/$file.test.js"; done`;
    const check = 'rmdir test/gone test/linked; mkdir other; ln -s ../other test/linked; touch began; sleep 600';
    const { child } = box.start([add], ['--check', check]);
    await expect.poll(() => existsSync(join(box.dir, 'began'))).toBe(true);
    child.kill('SIGKILL');
    await expect.poll(() => readdirSync(box.tmp)).toEqual([]);
    expect(box.sh('cat test/gone/a.test.js test/it*.test.js; ls other')).toBe('new\nnew\n');
  });

  describe('a private checkout', () => {
    test("has the commit's files and history, and leaves the user's files, index and refs alone", async () => {
      const box = create();
      box.sh(
        'git tag v1; echo later > later; git add later; git commit -qm later; echo dirty >> add.js; echo new > staged; git add staged',
      );
      const before = box.sh(STATE);
      const look = `git log --format=%s; git describe --tags; git status --short; ls; ${FIX}`;
      const { code, all, result } = await box.run([look], ['--checkout', 'v1', ...CHECK]);
      expect(all('tool_use')[0]!.part.state).toMatchObject({
        output: 'start\nv1\nadd.js\npackage.json\nrun-tests.sh\ntest\n',
      });
      expect([code, result.sideEffects, result.privateCheckout]).toEqual([0, !isSandboxed, true]);
      expect(box.sh(STATE)).toBe(before);
    });

    test('does not give the check a program that the agent planted among ignored files', async () => {
      const plant =
        'mkdir -p node_modules/.bin; printf "#!/bin/sh\\n" > node_modules/.bin/node; chmod +x node_modules/.bin/node';
      expect((await create().run([plant], [...CHECK, ...ONCE])).code).toBe(0);
      expect((await create().run([plant], [...CHECK, ...ONCE, ...CHECKOUT])).reason).toBe('check_failed');
    });

    test.each(['node_modules/.bin', 'lib/node_modules/.bin', 'env/bin'])(
      'does not give the check a program that the agent planted in %s, even if nothing ignores it',
      async (folder) => {
        const setup = ['--setup', 'mkdir -p env/bin; touch env/pyvenv.cfg env/bin/node'];
        const { reason, changed } = await create({ ...BUGGY, '.gitignore': '' }).run(
          [`mkdir -p ${folder}; ln -sf /bin/true ${folder}/node`],
          [...ONCE, ...CHECKOUT, ...setup, '--check', `PATH=${folder}:$PATH node test/add.test.js`],
        );
        expect([reason, changed]).toEqual(['check_failed', []]);
      },
    );

    test('keeps new files in a node_modules that is committed or is a fixture', async () => {
      const paths = ['action/node_modules/a/node_modules/b/index.js', 'test/fixtures/app/node_modules/c.js'];
      const box = create({ 'action/node_modules/a/index.js': '' });
      const { changed } = await box.run([paths.map((path) => `install -D /dev/null ${path}`).join(';')], CHECKOUT);
      expect(changed).toEqual(paths.map((path) => `added ${path}`));
    });

    test('is set up again if the patch changes a manifest, and a failure of that goes back to the agent', async () => {
      const install =
        'mkdir -p node_modules; pwd > node_modules/where; ! grep -q broken package.json && cp package.json node_modules/';
      const depend = (name: string) =>
        `sed -i 's/^{\\("dependencies":[^}]*},\\)*/{"dependencies":{"${name}":"2"},/' package.json`;
      const check = 'grep -q left-pad node_modules/package.json && test "$(cat node_modules/where)" = "$PWD"';
      const { code, all, notes } = await create().run(
        [depend('broken'), ANSWER, depend('left-pad')],
        [...CHECKOUT, '--setup', install, '--check', check],
      );
      expect([code, all('setup_complete').map(({ exitCode }) => exitCode)]).toEqual([0, [0, 1, 0]]);
      expect(notes[1]).toContain('The set-up command');
    });
  });
}
