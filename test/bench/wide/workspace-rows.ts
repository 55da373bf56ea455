// Checks, patches, checkouts, hooks, commands and wrapped programs. All run with the sandbox on, as they do by default.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import type { Turns } from '../../support/model-server.ts';
import type { Sandbox } from '../../support/sandbox.ts';
import { bash, call, config, resultsIn } from '../../support/turns.ts';
import { repository } from './inputs.ts';
import {
  answer,
  type Group,
  LAST_WORD,
  type Measure,
  play,
  reading,
  runInLibrary,
  smallFiles,
  truerun,
  turnsThrough,
} from './jobs.ts';
import { pathOf, runOverHttp, withModel, withServer } from './rig.ts';

const PATCH = '../out.patch';
const SETUP = 'mkdir -p node_modules && echo installed > node_modules/marker';
/** It passes only once the agent has made its edit. */
const CHECK = 'grep -q more src/0/0.ts';
const CHECKOUT = ['--checkout', 'HEAD', '--patch', PATCH];

/** The agent adds a line to this many files of a `repository`. */
const editing = (files: number): Turns => [
  bash(`for ((at = 0; at < ${files}; at++)); do echo more >> src/$((at / 100))/$at.ts; done`),
  answer,
];

function checkPatch(patch: string, files: number): void {
  assert.equal(patch.match(/^\+more$/gm)?.length, files);
}

async function patchByCommand(box: Sandbox, files: number, ...flags: string[]) {
  const sample = await play(box, editing(files), '--allow', 'bash', ...CHECKOUT, ...flags);
  checkPatch(box.read(PATCH), files);
  return sample;
}

/** A checkout, set-up, an edit, a check and a patch. */
const wholeJobThrough: Record<string, Measure> = {
  run: (box, files) => patchByCommand(box, files, '--setup', SETUP, '--check', CHECK),
  async library(box, files) {
    const options = { allow: ['bash'], checkout: 'HEAD', patch: PATCH, setup: [SETUP], check: [CHECK] };
    const sample = await withModel(box, editing(files), () => runInLibrary(box, options));
    checkPatch(box.read(PATCH), files);
    return sample;
  },
  HTTP: (box, files) =>
    withModel(box, editing(files), () =>
      withServer(box, ['--allow', 'bash'], async (api) => {
        const { invocationID } = await runOverHttp(api, { repo: box.dir, setup: [SETUP], check: [CHECK] });
        checkPatch(await api(`/v1/runs/${invocationID}/patch`), files);
      }),
    ),
};

/** A job in which each call but the last is followed by a command, whose output the next request must hold. */
function commanding<T>(box: Sandbox, count: number, work: () => Promise<T>) {
  const turns: Turns = (request, index) => {
    if (index > 0) assert.match(resultsIn(request).at(-1)!, RegExp(`<${index - 1}>`));
    return index < count ? bash(`cat ${index}.txt`) : answer;
  };
  return withModel(box, turns, work);
}

const wire = 'openai-compatible';

/** A program that makes this many model calls, each of which answers the tool call of the one before. */
function wrappedProgram(box: Sandbox, calls: number): string[] {
  const steps = [{ wire }, { wire, answer: ['call_N_0'], output: 'N', times: calls - 1 }];
  box.write('program.mjs', readFileSync(pathOf('../../support/wrapped-program.mjs')));
  return [process.execPath, 'program.mjs', JSON.stringify(steps)];
}

async function serveWrapped<T>(box: Sandbox, calls: number, work: () => Promise<T>) {
  let served = 0;
  const turns: Turns = () => (++served < calls ? call('look') : answer);
  const sample = await withModel(box, turns, () => {
    box.env.OPENAI_API_KEY = box.env.OPENAI_COMPATIBLE_API_KEY!;
    box.env.OPENAI_BASE_URL = box.env.OPENAI_COMPATIBLE_BASE_URL!;
    return work();
  });
  assert.equal(served, calls);
  return sample;
}

function confine(box: Sandbox, settings: object = {}): void {
  Object.assign(box.env, { TRUERUN_SANDBOX: 'on' }, config({ operator: { repos: [box.dir] }, ...settings }));
}

/** One row for each front end. */
function nameRows<Job>(name: string, through: Record<string, Job>, toRow: (job: Job) => Measure) {
  return Object.fromEntries(Object.entries(through).map(([frontend, job]) => [`${name}, ${frontend}`, toRow(job)]));
}

export const workspaceGroups: Group[] = [
  {
    sizes: [1000, 10_000],
    unit: 'files',
    prepare: (box, files) => (confine(box), repository(box, files)),
    rows: {
      'one edit, with `--checkout --patch`': (box) => patchByCommand(box, 1),
      ...nameRows('checkout, set-up, check and patch', wholeJobThrough, (job) => (box) => job(box, 1)),
      // This one edits the repository itself, so it comes last.
      'one edit, with `--check`': (box) => play(box, editing(1), '--allow', 'bash', '--check', CHECK),
    },
  },
  {
    sizes: [100, 1000],
    unit: 'changed files of 2,000',
    prepare: (box) => (confine(box), repository(box, 2000)),
    rows: { 'a large patch, with set-up and a check': wholeJobThrough.run! },
  },
  {
    sizes: [10, 100],
    unit: 'commands',
    prepare: (box, count) => (confine(box, { permission: { bash: 'allow' } }), smallFiles(box, count)),
    rows: nameRows(
      'commands in the sandbox',
      turnsThrough,
      (job) => (box, count) => commanding(box, count, () => job(box)),
    ),
  },
  {
    sizes: [10, 100],
    unit: 'calls, each with two hooks',
    prepare(box, count) {
      const hook = [{ hooks: [{ type: 'command', command: 'cat > /dev/null; echo >> hooks.log' }] }];
      confine(box, { permission: { edit: 'allow' }, hooks: { PreToolUse: hook, PostToolUse: hook } });
      smallFiles(box, count);
    },
    rows: nameRows('hooks', turnsThrough, (job) => async (box, count) => {
      box.write('hooks.log', '');
      const sample = await reading(box, count + 1, () => job(box));
      assert.equal(box.read('hooks.log').length, 2 * count);
      return sample;
    }),
  },
  {
    sizes: [20, 200],
    unit: 'calls',
    prepare: (box, calls) => confine(box, { engines: { program: { command: wrappedProgram(box, calls) } } }),
    rows: {
      '`wrap`': (box, calls) =>
        serveWrapped(box, calls, () => truerun(box, ['wrap', '--', ...wrappedProgram(box, calls)], LAST_WORD)),
      'an engine, HTTP': (box, calls) =>
        serveWrapped(box, calls, () => withServer(box, [], (api) => runOverHttp(api, { engine: 'program' }))),
    },
  },
];
