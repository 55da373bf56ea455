import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ownerName } from '../../src/util/process-info.ts';
import { run } from '../support/truerun.ts';
import { ANSWER, BUGGY, CHECK, FIX, project } from './project.ts';
import { describeChecks } from './suite.ts';

const write = (filePath: string, content: string) => ({ calls: [{ name: 'write', input: { filePath, content } }] });
const read = (filePath: string) => ({ calls: [{ name: 'read', input: { filePath } }] });

describeChecks(false);

describe('rounds', () => {
  test('a failure goes back three times, and the failed run still has its patch', async () => {
    const box = project();
    const { code, checks, error, result } = await box.run(['echo tried > notes'], CHECK);
    expect([code, checks.map(({ round }) => round), result.text]).toEqual([3, [1, 2, 3, 4], 'Done.']);
    expect(error).toBe('The check `sh run-tests.sh` exited with code 1.');
    expect(box.inPatchedClone('cat notes')).toBe('tried\n');
  });

  test('the agent may give up after a failure', async () => {
    const giveUp = { calls: [{ name: 'give_up', input: { reason: 'The test is wrong.' } }] };
    expect(await project().run([ANSWER, giveUp], CHECK)).toMatchObject({ reason: 'gave_up', checks: [{ round: 1 }] });
  });

  test('a budget and --timeout cover all rounds', async () => {
    const many = [...CHECK, '--check-rounds', '100000'];
    expect((await project().run([], [...many, '--max-total-tokens', '40'])).reason).toBe('budget_limit');
    expect((await project().run([], [...many, '--timeout', '2s'])).reason).toBe('deadline');
  });

  test('at the turn limit, the checks decide', async () => {
    const limit = [...CHECK, '--max-turns', '1'];
    expect(await project().run([FIX], limit)).toMatchObject({ code: 0, checks: [{ exitCode: 0 }] });
    expect(await project().run(['ls'], limit)).toMatchObject({ reason: 'turn_limit', checks: [{ exitCode: 1 }] });
    expect(await project().run([ANSWER], limit)).toMatchObject({ reason: 'turn_limit', checks: [{ round: 1 }] });
  });

  test('at the turn limit, passing checks do not stand in for a required result', async () => {
    const box = project({ ...BUGGY, 'schema.json': '{"type":"object"}' });
    const flags = [...CHECK, '--max-turns', '1', '--output-schema', 'schema.json'];
    expect((await box.run([FIX], flags)).reason).toBe('turn_limit');
  });

  test('--check-first calls no model if the checks pass, and otherwise gives it their output', async () => {
    const box = project();
    const failing = await box.run([FIX], [...CHECK, '--check-first']);
    expect([failing.code, failing.checks.map(({ round }) => round)]).toEqual([0, [0, 1]]);
    expect(failing.notes).toEqual([expect.stringContaining('two and three make five')]);
    const { code, result } = await box.run(['exit 1'], [...CHECK, '--check-first']);
    expect([code, result.usage.calls, result.changes, box.readPatch()]).toEqual([0, 0, [], '']);
  });

  test('--require-change fails a run that put back what it changed', async () => {
    expect((await project().run([`${FIX}; git restore add.js`], ['--require-change'])).reason).toBe('check_failed');
    expect((await project().run([FIX], ['--require-change'])).code).toBe(0);
  });

  test('long output is cut to its first failure and its end, with keys masked', async () => {
    const check = 'seq 200000; echo "FAIL the cause $A_TOKEN"; seq 100000; echo the summary; exit 1';
    const { notes, stdout } = await project().run([], ['--check', check, '--check-rounds', '1'], {
      A_TOKEN: 'k3y-0123456789abcdef',
    });
    expect(notes[1]).toMatch(/\nFAIL the cause \[masked\]\n.*lines left out.*\nthe summary\n/s);
    expect([notes[1]!.length < 20_000, stdout.includes('k3y-')]).toEqual([true, false]);
  });
});

describe('protected files', () => {
  test('a file tool is refused at once, unless --unprotect names the file', async () => {
    const steps = [read('test/add.test.js'), write('test/add.test.js', '')];
    const box = project();
    const { result, all } = await box.run(steps, [...CHECK, '--check-rounds', '0']);
    expect([result.denials, result.changes]).toEqual([1, []]);
    expect(all('tool_use')[1]!.part.state).toMatchObject({ error: expect.stringContaining('--unprotect') });
    expect((await box.run(steps, [...CHECK, '--unprotect', 'test/*'])).code).toBe(0);
  });

  test('one that a command changed can be put back with a file tool', async () => {
    const restore = write('test/add.test.js', BUGGY['test/add.test.js']);
    const { code, notes, changed } = await project().run([`${FIX}; : > test/add.test.js`, ANSWER, restore], CHECK);
    expect([code, changed]).toEqual([0, ['modified add.js']]);
    expect(notes[1]).toContain('The protected file test/add.test.js');
  });

  test('a new test is left out and put back, whatever its name', async () => {
    const box = project();
    const { checks } = await box.run(["echo new > $'test/\\xff.test.js'"], ['--check', 'ls test | wc -l']);
    expect([checks.map(({ output }) => output), box.sh('cat test/?.test.js')]).toEqual([['1\n', '2\n'], 'new\n']);
  });

  test('they are found in a subfolder of a repository', async () => {
    const box = project(Object.fromEntries(Object.entries(BUGGY).map(([name, text]) => [`café/${name}`, text])));
    const flags = [...CHECK, '--dir', 'café', '--check-rounds', '0'];
    expect((await box.run(['echo > run-tests.sh'], flags)).error).toContain('The protected file run-tests.sh');
  });
});

describe('set-up', () => {
  test('a failure ends the run before any model call, and empties the patch of an earlier run', async () => {
    const box = project();
    await box.run([FIX]);
    const { code, reason, error, result } = await box.run(
      [],
      ['--setup', 'echo no registry; exit 7', '--setup', 'touch next'],
    );
    expect([code, reason, result.usage.calls, box.readPatch()]).toEqual([1, 'setup_failed', 0, '']);
    expect(error).toMatch(/code 7.*\nno registry$/);
    expect(existsSync(join(box.dir, 'next'))).toBe(false);
  });
});

describe('a private checkout', () => {
  const CHECKOUT = ['--checkout', 'HEAD'];

  test("attachments come from the user's folder, and rules on that folder hold in the checkout", async () => {
    const box = project();
    box.write('ci.log', 'the log of the build');
    const { all, result } = await box.run(
      [read('add.js')],
      [...CHECKOUT, '-f', 'ci.log', '--deny', `read:${box.dir}/add.js`],
    );
    expect([JSON.stringify(all('user_message')), result.denials]).toEqual([
      expect.stringContaining('the log of the build'),
      1,
    ]);
  });

  test("git's variables, as a git hook gets them, do not lead commands to the user's repository", async () => {
    const box = project();
    const gitFolder = join(box.dir, '.git');
    const env = { GIT_DIR: gitFolder, GIT_WORK_TREE: box.dir, GIT_INDEX_FILE: join(gitFolder, 'index') };
    const { code, changed } = await box.run([`${FIX}; git commit -qam fixed --allow-empty`], CHECKOUT, env);
    expect([code, changed]).toEqual([0, ['modified add.js']]);
    expect(box.sh('git log --format=%s; git status --short')).toBe('start\n');
  });

  test('a continued session does not replace the patch with its earlier work, and is told of the new checkout', async () => {
    const box = project();
    await box.run([FIX], [...CHECKOUT, '--session-id', 'fix']);
    const earlier = box.readPatch();
    expect(earlier).toContain('a + b');
    for (const flags of [['-c'], ['-s', 'fix'], ['--session-id', 'fix']]) {
      const { code, error } = await box.run([], [...CHECKOUT, ...flags]);
      expect([code, error, box.readPatch()]).toEqual([2, expect.stringContaining('new checkout'), earlier]);
    }
    box.sh(`rm ${box.patch}`);
    const { code, notes } = await box.run([], [...CHECKOUT, '-c']);
    expect([code, notes]).toEqual([0, [expect.stringContaining('in a new checkout')]]);
  });

  test('one Ctrl-C that a parent process passes on as well still leaves the patch', async () => {
    const box = project();
    const preload = join(box.root, 'preload.cjs');
    writeFileSync(preload, "process.once('SIGINT', () => process.emit('SIGINT'));");
    const { child, ended } = box.start([`${FIX}; touch ${box.dir}/ready; sleep 600`], CHECKOUT, {
      NODE_OPTIONS: `--require ${preload}`,
    });
    await expect.poll(() => existsSync(join(box.dir, 'ready'))).toBe(true);
    child.kill('SIGINT');
    const { code, result } = await ended();
    expect([code, box.readPatch()]).toEqual([130, expect.stringContaining('a + b')]);
    expect(result.error?.message).not.toContain('--continue');
  });

  test('a commit whose files are missing is refused without a line for each', async () => {
    const box = project(Object.fromEntries(Array.from({ length: 40 }, (_, at) => [`file-${at}`, 'the same'])));
    box.sh('id=$(git rev-parse HEAD:file-0); rm -f .git/objects/${id:0:2}/${id:2}');
    const { reason, error } = await box.run([], CHECKOUT);
    expect([reason, error]).toEqual(['setup_failed', expect.stringContaining('partial clone')]);
    expect(error!.split('\n').length).toBeLessThan(10);
  });

  test('it is removed after SIGKILL', async () => {
    const box = project();
    const { child, sees } = box.start(['sleep 600'], CHECKOUT);
    await sees('"tool_start"');
    expect(readdirSync(box.tmp)).toHaveLength(1);
    child.kill('SIGKILL');
    await expect.poll(() => readdirSync(box.tmp)).toEqual([]);
  });

  test('the next run removes one whose run is dead, and no other', async () => {
    const box = project();
    for (const [name, owner] of [
      ['truerun-job-isDead', `${ownerName()}0`],
      ['truerun-job-isLive', ownerName()],
      ['truerun-job-needed', `${ownerName()}0`],
    ] as const) {
      mkdirSync(join(box.tmp, name, 'checkout'), { recursive: true });
      symlinkSync(owner, join(box.tmp, name, 'owner'));
    }
    mkdirSync(join(box.tmp, 'truerun-job-needed/set-aside'));
    await box.run([], CHECKOUT);
    expect(readdirSync(box.tmp)).toEqual(['truerun-job-isLive', 'truerun-job-needed']);
  });

  test('it needs no --patch if the agent may not edit', async () => {
    for (const flags of [
      ['--deny', 'edit'],
      ['--agent', 'plan'],
    ]) {
      const { code, result } = await run(['-m', 'script/ok', ...CHECKOUT, ...flags, 'Look'], { box: project() });
      expect([code, result.changes]).toEqual([0, []]);
    }
  });
});

test.each([
  [['--check', ' '], 'none of them empty'],
  [['--check-first'], '--check-first needs --check'],
  [['--checkout', 'HEAD'], '--checkout needs --patch'],
  [['--checkout', 'nowhere'], 'no commit here'],
  [['--checkout', ''], 'no commit here'],
  [['--checkout=--all'], 'no commit here'],
  [['--patch', 'add.js'], 'not an earlier patch'],
  [['--patch', 'test'], 'not an ordinary file'],
  [['--patch', '-'], 'cannot go to stdout'],
  [['--patch', 'out/'], 'names a folder'],
  [['--patch', 'a.patch', '-f', 'a.patch'], 'it is an attachment'],
])('%j is refused before anything runs', async (flags, message) => {
  const box = project();
  const { code, result } = await run(['-m', 'script/ok', '--setup', 'touch ran', ...flags, 'Go'], { box });
  expect([code, result.error?.message]).toEqual([2, expect.stringContaining(message)]);
  expect([box.sh('git status --short'), readdirSync(box.tmp)]).toEqual(['', []]);
});
