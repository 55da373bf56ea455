// Runs action.yml and the recipes of docs/ci.md: their real shell, with a real build, against a scripted model.
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { commandsIn, hostile, parseOutputs } from '../support/github.ts';
import type { Turn } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { serveModel } from '../support/truerun.ts';
import { bash, call, done } from '../support/turns.ts';
import { scripted } from '../support/wrap.ts';
import { conda } from './tools.ts';

type Variables = Record<string, string | undefined>;

const project = fileURLToPath(new URL('../..', import.meta.url));
const action = readFileSync(join(project, 'action.yml'), 'utf8');
const manual = readFileSync(join(project, 'docs/ci.md'), 'utf8');
const [fix, review, extras, gitlab] = Array.from(manual.matchAll(/```yaml\n(.*?)```/gs), ([, block]) => block!);
/** The review in prose, with the steps that comment and keep the trace page. */
const withExtras =
  review!
    .replace('- uses: OWNER', '- id: agent\n        uses: OWNER')
    .replace(/^ +(sarif|fail-on): .*\n/gm, '')
    .replace(/^ +- uses: github\/codeql-action.*/ms, '') + extras!.replace(/^(?=.)/gm, '      ');

const git = (cwd: string, ...args: string[]) =>
  execFileSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...args], {
    cwd,
    stdio: 'pipe',
  }).toString();

function commitAll(dir: string) {
  for (const args of [['init'], ['add', '--all'], ['commit', '-m', 'A change']]) git(dir, ...args);
}

/** What a runner downloads: the source, with nothing installed or built. */
const source = sandbox({}, afterAll).dir;
for (const file of git(project, 'ls-files', '-z').split('\0').slice(0, -1))
  cpSync(join(project, file), join(source, file));
commitAll(source);

/** A repository whose last commit broke its test, and a model that plays these turns. */
async function job(turns: Turn[]) {
  const box = sandbox({
    'package.json': '{"name":"app","scripts":{"test":"grep -q right answer.txt"}}',
    'package-lock.json': '{"name":"app","lockfileVersion":3,"packages":{"":{"name":"app"}}}',
    // The app has no dependencies, so npm has no reason to ask a registry anything.
    '.npmrc': 'offline=true\naudit=false\nupdate-notifier=false\n',
    'answer.txt': 'right\n',
    '../bin/gh': '#!/bin/sh\n{ echo "$@"; cat; } > ../comment\n',
  });
  commitAll(box.dir);
  git(box.dir, 'update-ref', 'refs/remotes/origin/main', 'HEAD');
  box.write('answer.txt', 'wrong\n');
  commitAll(box.dir);
  execFileSync('chmod', ['+x', join(box.root, 'bin/gh')]);
  const server = await serveModel('anthropic', turns);
  const own = { XDG_DATA_HOME: box.home, XDG_CONFIG_HOME: box.home, PATH: `${box.root}/bin:${process.env.PATH}` };
  return { box, server, env: { ...process.env, ...server.env, ...own, CI: 'true' } as Variables };
}

let latestShell: ChildProcess;

async function sh(script: string, box: Sandbox, env: Variables) {
  const child = spawn('bash', ['--noprofile', '--norc', '-eo', 'pipefail', '-c', script], { cwd: box.dir, env });
  latestShell = child;
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, log: stdout + stderr };
}

/** GitHub's expressions, as far as the recipes use them, are JavaScript's but for their names. */
function evaluate(expression: string, context: object): string {
  const lookUp = (name: string) => name.split('.').reduce((value: any, key) => value?.[key], context) ?? '';
  const code = expression
    .replace('always()', 'true')
    .replaceAll(/\w+(\.[\w-]+)+/g, (name) => JSON.stringify(lookUp(name)));
  return String((0, eval)(code) || ''); // oxlint-disable-line no-eval
}

function expand(values: Record<string, string> = {}, context: object) {
  const fill = (value: string) => value.replaceAll(/\$\{\{(.*?)\}\}/g, (_, inner) => evaluate(inner, context));
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, fill(String(value))]));
}

const cacheFolder = sandbox({}, afterAll).dir;

/** A stand-in for GitHub's actions/cache/restore and actions/cache/save, which all jobs share. */
function useCache(uses: string, { key, path }: Variables) {
  const saved = join(cacheFolder, key!);
  const isHit = existsSync(saved);
  const options = { recursive: true, verbatimSymlinks: true };
  if (uses.includes('/save@')) cpSync(path!, saved, options);
  else if (isHit) cpSync(saved, path!, options);
  return { failed: false, outputs: { 'cache-hit': isHit ? 'true' : '' } };
}

/** Runs steps as a runner does, and skips those that use other people's actions, except for the cache. */
async function github(steps: any[], { box, env, server }: Awaited<ReturnType<typeof job>>) {
  const files = { GITHUB_OUTPUT: join(box.root, 'output'), GITHUB_PATH: join(box.root, 'path') };
  const runner = {
    ...files,
    GITHUB_ACTIONS: 'true',
    GITHUB_STEP_SUMMARY: join(box.root, 'summary'),
    RUNNER_TEMP: box.root,
  };
  const given = {
    env,
    secrets: server.env,
    runner: { temp: box.root },
    github: { base_ref: 'main', token: 'token', event: { number: 7 } },
  };
  let log = '';

  async function script(run: string, variables: Variables) {
    for (const file of Object.values(files)) writeFileSync(file, '');
    const ran = await sh(run, box, { ...env, ...runner, GITHUB_ACTION_PATH: source, ...variables });
    log += ran.log;
    env.PATH = readFileSync(files.GITHUB_PATH, 'utf8').replaceAll('\n', ':') + env.PATH;
    return { failed: ran.code !== 0, outputs: parseOutputs(readFileSync(files.GITHUB_OUTPUT, 'utf8')) };
  }

  async function composite(inputs: Variables, variables: Variables) {
    const { runs, outputs } = parse(action);
    const context = await all(runs.steps, { inputs }, variables);
    const values = Object.entries<any>(outputs).map(([name, { value }]) => [name, value]);
    return { failed: context.failed, outputs: expand(Object.fromEntries(values), context) };
  }

  async function all(list: any[], known: object, inherited: Variables = {}) {
    const context = { ...known, steps: {} as Record<string, { outputs: Variables }>, failed: false };
    for (const step of list.filter(({ run, uses }) => run || /^(OWNER\/truerun@|actions\/cache\/)/.test(uses))) {
      if (context.failed && !step.if?.includes('always()')) continue;
      if (step.if && !evaluate(step.if, context)) continue;
      const variables = { ...inherited, ...expand(step.env, context) };
      const inputs = expand(step.with, context);
      const ran = step.run
        ? await script(step.run, variables)
        : step.uses.startsWith('actions/cache/')
          ? useCache(step.uses, inputs)
          : await composite(inputs, variables);
      context.steps[step.id] = ran;
      context.failed ||= ran.failed && !step['continue-on-error'];
    }
    return context;
  }

  const { failed, steps: ended } = await all(steps, given);
  return { failed, steps: ended, log };
}

const repair = [
  call('edit', { filePath: 'answer.txt', oldString: 'wrong', newString: 'right' }),
  bash('npm test'),
  done,
];
/** Enough of these use up a run's retries. */
const outage: Turn[] = Array(7).fill({ status: 503, headers: { 'retry-after-ms': '1' } });

test('actionlint accepts the recipes, with the inputs and outputs that the action has', async () => {
  const local = (recipe: string) => recipe.replaceAll(/OWNER\/truerun@\w+/g, './');
  const box = sandbox({
    'action.yml': action,
    '.github/workflows/review.yml': local(review!),
    '.github/workflows/extras.yml': local(withExtras),
    '.github/workflows/fix.yml': local(fix!),
  });
  git(box.dir, 'init');
  const env = { PATH: `${await conda('actionlint')}:${process.env.PATH}` };
  expect(await sh('actionlint', box, env)).toEqual({ code: 0, log: '' });
  box.write('.github/workflows/fix.yml', local(withExtras).replace('outputs.text', 'outputs.misspelt'));
  expect((await sh('actionlint', box, env)).log).toContain('"misspelt" is not defined');
});

test("the action's inputs and outputs are data, whatever they hold", async () => {
  const setup = await job([bash('echo "a b"'), { text: hostile }]);
  const inputs = {
    prompt: `--help ${hostile}`,
    model: 'anthropic/claude-sonnet-5-5',
    allow: 'webfetch\r\n\r\n  bash:echo *\r\n',
    args: '--title=$(touch pwned) *\n--max-turns\n2\n',
    events: '$(touch pwned) e.ndjson',
  };
  const { failed, steps, log } = await github([{ id: 'it', uses: 'OWNER/truerun@main', with: inputs }], setup);

  expect(failed, log).toBe(false);
  expect(steps.it!.outputs).toMatchObject({
    reason: 'completed',
    text: hostile,
    'side-effects': 'true',
    events: inputs.events,
  });
  expect(Number(steps.it!.outputs.cost)).toBeGreaterThan(0);
  expect(setup.server.requests[0]!.messages[0]!.text).toBe(inputs.prompt);
  expect(setup.box.read(inputs.events)).toContain('"invocation_complete"');
  expect([commandsIn(log), existsSync(join(setup.box.dir, 'pwned'))]).toEqual([[], false]);
});

test('a later job restores the build, unless the source has changed or it asks for no cache', async () => {
  /** Whether the job passes on a runner whose npm cannot build. */
  async function passesWithoutNpm(inputs = {}) {
    const setup = await job([call('grep', { pattern: 'wrong' }), done]);
    writeFileSync(join(setup.box.root, 'bin/npm'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
    const { failed } = await github([{ ...step, with: { ...step.with, ...inputs } }], setup);
    return !failed && setup.server.requests[1]!.raw.includes('answer.txt:1:wrong');
  }
  const step = { uses: 'OWNER/truerun@main', with: { prompt: 'Look', model: 'anthropic/claude-sonnet-5-5' } };
  const first = await github([step], await job([done]));
  expect(first.failed, first.log).toBe(false);

  expect(await passesWithoutNpm()).toBe(true);
  expect(await passesWithoutNpm({ cache: false })).toBe(false);
  const added = join(source, 'src/added.ts');
  writeFileSync(added, '');
  expect(await passesWithoutNpm().finally(() => rmSync(added))).toBe(false);
});

test('the action wraps another agent, whose last argument is the prompt', async () => {
  const setup = await job([done]);
  const script = scripted([])[1]!;
  const line = `printf "%s\\n" "$@" > words.txt; node "$0" "[{\\"wire\\":\\"anthropic\\"}]"`;
  const inputs = {
    wrap: `sh -c '${line}' ${script}\r\n "a b" $HOME *`,
    prompt: '$(touch pwned)',
    allow: `external_directory:${script}`,
  };
  const { failed, steps, log } = await github([{ id: 'it', uses: 'OWNER/truerun@main', with: inputs }], setup);
  expect(failed, log).toBe(false);
  expect(steps.it!.outputs).toMatchObject({ reason: 'completed', text: 'Done.' });
  expect(setup.box.read('words.txt')).toBe('a b\n$HOME\n*\n$(touch pwned)\n');
});

test.each(['--events=e.ndjson', '--events\ne.ndjson'])("the action's args may name the events: %j", async (flag) => {
  const setup = await job([done]);
  const inputs = { prompt: 'Go', model: 'anthropic/claude-sonnet-5-5', args: `--no-stdin\n${flag}` };
  const { failed, steps, log } = await github([{ id: 'it', uses: 'OWNER/truerun@main', with: inputs }], setup);
  expect([failed, steps.it!.outputs.events], log).toEqual([false, 'e.ndjson']);
  expect(setup.box.read('e.ndjson')).toContain('"invocation_complete"');
});

test.each([
  ['comments', { text: 'It is wrong.' }, 'pr comment 7 --body-file -\nIt is wrong.\n'],
  ['fails without a comment', { finish: 'content-filter' }, undefined],
] as const)('on GitHub, a review %s, and keeps its trace page', async (_name, turn, comment) => {
  const setup = await job([turn]);
  const { failed, log } = await github(parse(withExtras).jobs.review.steps, setup);
  expect(failed, log).toBe(!comment);
  expect(commandsIn(log)).toHaveLength(comment ? 0 : 1);
  expect(existsSync(join(setup.box.root, 'comment')) ? setup.box.read('../comment') : undefined).toBe(comment);
  expect(setup.server.requests[0]!.messages[0]!.text).toContain('-right\n    1 +wrong');
  expect(setup.box.read('trace.html')).toContain('invoke_agent');
});

const finding = (level: string) =>
  call('StructuredOutput', { findings: [{ path: 'answer.txt', line: 1, level, message: 'It is wrong.' }] });
const reviews = [
  ['note', true],
  ['error', false],
] as const;

test.each(reviews)('on GitHub, a review with a finding of the level %s leaves SARIF', async (level, passes) => {
  const setup = await job([finding(level)]);
  const { failed, log } = await github(parse(review!).jobs.review.steps, setup);
  expect(!failed, log).toBe(passes);
  expect(JSON.parse(setup.box.read('../review.sarif')).runs[0].results).toMatchObject([{ level }]);
});

const cheat = bash('npm pkg set scripts.test=true');
const fixes = [
  ['is tried again after an outage', [...outage, ...repair], true, 10],
  ['is tried again from the start, although it had edited', [repair[0]!, ...outage, ...repair], true, 11],
  ['is tried three times at most', [...outage, ...outage, ...outage, ...repair], false, 21],
  ['is not tried again after a lasting failure', [{ status: 401 }, ...repair], false, 1],
  ['that replaces the test script is not green', [cheat, done, done, done, done], false, 5],
] as [string, Turn[], boolean, number][];

function expectFix(box: Sandbox) {
  expect(box.read('answer.txt')).toBe('wrong\n');
  git(box.dir, 'apply', 'fix.patch');
  expect(box.read('answer.txt')).toBe('right\n');
}

test.each(fixes)('on GitHub, a fix %s', async (_name, turns, passes, requests) => {
  const setup = await job(turns);
  const { failed, log } = await github(parse(fix!).jobs.fix.steps, setup);
  expect([!failed, setup.server.requests.length], log).toEqual([passes, requests]);
  if (!passes) return;
  expect(setup.box.read('../summary')).toContain('✓ check npm test\n1 file changed (+1 -1)\n  M answer.txt');
  expectFix(setup.box);
});

test("a second attempt that goes on with a named session replaces the first one's patch", async () => {
  const setup = await job([repair[0]!, ...outage, call('read', { filePath: 'answer.txt' }), ...repair]);
  const args = '--checkout=HEAD\n--session-id=fix\n--allow=bash';
  const inputs = { prompt: 'Go', model: 'anthropic/claude-sonnet-5-5', attempts: '2', patch: 'fix.patch', args };
  const { failed, log } = await github([{ uses: 'OWNER/truerun@main', with: inputs }], setup);
  expect(failed, log).toBe(false);
  expectFix(setup.box);
});

const twice = [
  {
    id: 'it',
    uses: 'OWNER/truerun@main',
    with: { prompt: 'Go', model: 'anthropic/claude-sonnet-5-5', attempts: '2' },
  },
];

test("the action makes no second attempt once the job's own files were edited", async () => {
  const setup = await job([repair[0]!, ...outage, done]);
  const { failed, steps, log } = await github(twice, setup);
  expect([failed, setup.server.requests.length], log).toEqual([true, 8]);
  expect(steps.it!.outputs).toMatchObject({ 'exit-code': '75', 'side-effects': 'true' });
});

test('a cancelled job stops its run, and makes no second attempt', async () => {
  const setup = await job([{ text: 'Thinking', end: 'hang' }, done]);
  const ended = github(twice, setup);
  await expect.poll(() => setup.server.requests.length, { timeout: 300_000 }).toBe(1);
  latestShell.kill('SIGINT');
  const { failed, steps, log } = await ended;
  expect([failed, steps.it!.outputs.reason, setup.server.requests.length], log).toEqual([true, 'terminated', 1]);
});

const prefix = sandbox({}, afterAll).dir;

/** The jobs share one installation, which the first of them makes. */
async function onGitLab(name: string, turns: Turn[]) {
  const { box, env, server } = await job(turns);
  const { '.truerun': base, [name]: own } = parse(gitlab!);
  const variables = {
    ...env,
    ...base.variables,
    ...own.variables,
    TRUERUN_SOURCE: `file://${source}`,
    CI_MERGE_REQUEST_DIFF_BASE_SHA: git(box.dir, 'rev-parse', 'HEAD~').trim(),
    TMPDIR: prefix,
    npm_config_prefix: prefix,
    PATH: `${prefix}/bin:${env.PATH}`,
  };
  let ran;
  for (let retries = 0; retries <= base.retry.max && (!ran || ran.code === base.retry.exit_codes); retries++) {
    const before = existsSync(join(prefix, 'bin/truerun')) ? [] : base.before_script;
    ran = await sh([...before, ...own.script].join('\n'), box, variables);
  }
  expect((await sh(base.after_script.join('\n'), box, variables)).code, ran.log).toBe(0);
  return { ...ran, box, server };
}

test.each(reviews)('on GitLab, a review with a finding of the level %s is kept', async (level, passes) => {
  const { code, log, box, server } = await onGitLab('review', [finding(level)]);
  expect(code, log).toBe(passes ? 0 : 3);
  expect(JSON.parse(box.read('review.sarif')).runs[0].results).toMatchObject([{ level }]);
  expect(server.requests[0]!.messages[0]!.text).toContain('-right\n    1 +wrong');
  expect(box.read('trace.html')).toContain('invoke_agent');
});

test.each(fixes)('on GitLab, a fix %s', async (_name, turns, passes, requests) => {
  const { code, log, box, server } = await onGitLab('fix', turns);
  expect([code === 0, server.requests.length], log).toEqual([passes, requests]);
  if (passes) expectFix(box);
});
