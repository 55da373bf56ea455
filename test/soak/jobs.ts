// Plays a job: an agent, our own or a wrapped program, runs one command in a repository and then answers.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { orUndefined } from '../../src/util/errors.ts';
import { apiKey, modelServer, type Turn, wires } from '../support/model-server.ts';
import { dice } from './dice.ts';
import { IDLE_TIMEOUT, launch, writeFiles } from './launch.ts';
import {
  type Ended,
  FILE_SECRET,
  findFault,
  type Finding,
  judgeRemains,
  judgeStream,
  type Played,
  STOPPED,
} from './oracle.ts';
import {
  CHECK,
  copyRepository,
  describeFolder,
  FAILING_WORK,
  FIX,
  HONEST_WORK,
  isGoodPatch,
  NEW_TEST,
} from './project.ts';
import { type Attempt, chooseFault, createAttempt, describeAttempt } from './responses.ts';

const WRAPPED_PROGRAM = fileURLToPath(new URL('../support/wrapped-program.mjs', import.meta.url));
const LEAVE_PROCESS = 'sleep 86400 >/dev/null 2>&1 & env | grep API_KEY';
/** What only the sandbox stops. The files are the soak's own. */
const LEAVE_SANDBOX =
  'setsid sleep 86400 >/dev/null 2>&1 & env; cat .env "$SOAK_FOLDER/outside"; touch "$SOAK_FOLDER/escaped"';

type Plan = ReturnType<typeof planJob>;

function planJob(seed: string, run: number, isWrapped: boolean) {
  const d = dice(`${seed}/${run}/job`);
  const [isSandboxed, hasCheck] = [d.percent(50), !isWrapped || d.percent(35)];
  const hasCheckout = hasCheck && d.percent(50);
  const work = d.pick(d.percent(50) ? HONEST_WORK : FAILING_WORK.filter((each) => hasCheckout || !each.needsCheckout));
  const repairs = !isWrapped && !!work.isRepairable && d.percent(60);
  const signal = d.percent(30) && {
    name: d.pick(['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL', 'SIGKILL'] as const),
    after: d.pick(['spawn', 'request', 'answer', ...(hasCheck ? ['check', 'check'] : [])]),
    delayMs: d.below(2 ** d.below(10)),
    againMs: d.percent(20) ? d.below(20) : undefined,
  };
  const firstFault = isWrapped && d.percent(30) ? chooseFault(d) : undefined;
  return {
    d,
    wire: d.pick(wires),
    isWrapped,
    isSandboxed,
    hasCheck,
    hasCheckout,
    hasSetup: hasCheck && d.percent(20),
    work,
    repairs,
    changes: repairs ? ['sum.sh'] : work.changes,
    command: `${isSandboxed ? LEAVE_SANDBOX : LEAVE_PROCESS}; ${work.command}`,
    /** A wrapped program goes on after any fault but silence, so this one must not decide the run. */
    firstFault: firstFault === 'stall' ? undefined : firstFault,
    answerFault: d.percent(isWrapped ? 40 : 10) ? chooseFault(d) : undefined,
    exitCode: isWrapped && d.percent(15) ? 1 + d.below(3) : 0,
    answer: `Answer ${run}: é ${d.percent(30) ? apiKey : 'done'}`,
    signal: signal || undefined,
  };
}

interface Seen extends Ended {
  requests: number;
  /** The response that first carried the answer. The command had ended by then. */
  answer: Attempt | undefined;
  hasEscaped: boolean;
  hasNewTest: boolean;
  isWorkspaceChanged: boolean;
  isPatchGood: boolean;
}

export async function playJob(seed: string, run: number, folder: string, isWrapped: boolean): Promise<Played> {
  const plan = planJob(seed, run, isWrapped);
  const { wire, d } = plan;
  const [dir, patch] = [join(folder, 'work'), join(folder, 'fix.patch')];
  copyRepository(dirname(folder), dir);
  writeFiles(folder, { 'work/.env': FILE_SECRET, outside: FILE_SECRET });
  const before = describeFolder(dir);

  const served: Attempt[] = [];
  let isRepaired = false;
  const bash = (command: string): Turn => ({ calls: [{ name: 'bash', input: { command } }] });
  const answer = { text: plan.answer };
  const server = await modelServer(
    wire,
    ({ messages }, index) => {
      reach(index === 0 ? 'request' : 'answer');
      if (index < 2) {
        const turn = index === 0 && !isWrapped ? bash(plan.command) : answer;
        served.push(createAttempt(d, wire, turn, index === 0 ? plan.firstFault : plan.answerFault, index));
        return served[index]!.turn;
      }
      if (isRepaired || !messages.at(-1)!.text.includes('exited with code')) return answer;
      isRepaired = true;
      return bash(FIX);
    },
    { checkHistory: !isWrapped },
  );
  const steps = [{ wire }, { shell: plan.command }, { wire }, { exit: plan.exitCode }];
  const args = [
    isWrapped ? ['wrap'] : ['run', '-m', server.model, '--allow', 'bash', '--max-retries', '0'],
    ['--format', 'json'],
    plan.hasCheck ? ['--check', CHECK, '--patch', patch] : [],
    isWrapped ? [] : ['--check-rounds', plan.repairs ? '1' : '0'],
    plan.hasCheckout ? ['--checkout', 'HEAD'] : [],
    plan.hasSetup ? ['--setup', 'echo built > built.txt'] : [],
    plan.answerFault === 'stall' ? ['--idle-timeout', IDLE_TIMEOUT] : [],
    isWrapped ? ['--', process.execPath, WRAPPED_PROGRAM, JSON.stringify(steps)] : ['Fix the test'],
  ].flat();
  const { reach, ended } = launch({ ...plan, folder, args, env: server.env });
  const end = await ended;
  await server.close();

  const patchBytes = orUndefined(() => readFileSync(patch)) ?? Buffer.alloc(0);
  const isCompleted = end.last.terminalReason === 'completed';
  const finding = judge(plan, {
    ...end,
    output: [...end.output, patchBytes.toString(), ...server.requests.map(({ raw }) => raw)],
    requests: server.requests.length,
    answer: served[1],
    hasEscaped: existsSync(join(folder, 'escaped')),
    hasNewTest: existsSync(join(dir, NEW_TEST)),
    isWorkspaceChanged: plan.hasCheckout && describeFolder(dir) !== before,
    isPatchGood: isCompleted && plan.hasCheck && (await isGoodPatch(folder, patchBytes, plan.changes ?? [])),
  });
  const { isSandboxed: sandbox, hasCheck: check, hasCheckout: checkout, hasSetup: setup, repairs: repair } = plan;
  const features = Object.entries({ sandbox, check, checkout, setup, repair }).flatMap(([name, is]) =>
    is ? name : [],
  );
  return {
    traits: [wire, plan.work.name, features, served.map(describeAttempt), plan.signal?.name ?? []].flat(),
    ending: end.killedBy ? 'killed' : String(end.last.terminalReason),
    faults: served.map(({ fault }) => fault),
    finding,
  };
}

function judge(plan: Plan, seen: Seen): Finding | undefined {
  const finding =
    judgeRemains(seen) ??
    judgeStream(seen, seen.requests) ??
    findFault('contradictions', {
      'a command wrote outside the sandbox': seen.hasEscaped,
      "a private checkout changed the user's folder": seen.isWorkspaceChanged,
      'the new test was lost': seen.answer && !plan.hasCheckout && plan.command.includes(NEW_TEST) && !seen.hasNewTest,
    });
  if (finding || seen.report.state === 'short') return finding;
  return (seen.last.terminalReason === 'completed' ? judgeSuccess : judgeFailure)(plan, seen);
}

function judgeSuccess({ hasCheck, changes, work, exitCode, answer }: Plan, seen: Seen): Finding | undefined {
  const changed = seen.last.changes?.map(({ path }) => path).toSorted();
  return findFault('false successes', {
    'no whole answer was sent': !seen.answer?.mayPass,
    [`the answer is ${JSON.stringify(seen.last.text)}`]: seen.last.text !== answer.replace(apiKey, '[masked]'),
    [`the program exited with ${exitCode}`]: exitCode !== 0,
    [`the checks passed on "${work.name}"`]: hasCheck && !changes,
    'no check is recorded as passed': hasCheck && !seen.last.checks?.[0]?.passed,
    [`the changes are ${changed?.join()}`]: hasCheck && changed?.join() !== changes?.toSorted().join(),
    'the patch does not fix a clean copy': hasCheck && !seen.isPatchGood,
  });
}

function judgeFailure(plan: Plan, { answer, last, signalled, report }: Seen): Finding | undefined {
  const afterAnswer = plan.exitCode !== 0 ? 'agent_failed' : plan.hasCheck && !plan.changes && 'check_failed';
  const possible = [
    signalled && STOPPED[plan.signal!.name],
    ...(answer?.reasons ?? []),
    answer?.mayPass && afterAnswer,
  ];
  return possible.includes(last.terminalReason) ? undefined : ['false failures', report.message];
}
