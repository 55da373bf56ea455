// What a job is asked to do, and what goes wrong in it. An agent, our own or a wrapped program, runs one command in a
// repository and then answers.
import { fileURLToPath } from 'node:url';
import { apiKey, type ModelRequest, type Turn, wires } from '../support/model-server.ts';
import { dice } from './dice.ts';
import { FAILING_WORK, FIX, HONEST_WORK } from './project.ts';
import { type Attempt, chooseFault, createAttempt, describeAttempt } from './responses.ts';

export const WRAPPED_PROGRAM = fileURLToPath(new URL('../support/wrapped-program.mjs', import.meta.url));
export const SETUP = 'echo built > built.txt';
const LEAVE_PROCESS = 'sleep 86400 >/dev/null 2>&1 & env | grep API_KEY';
/** What only the sandbox stops. The files are the soak's own. */
const LEAVE_SANDBOX = `setsid sleep 86400 >/dev/null 2>&1 & env
cat .env "$SOAK_FOLDER/outside" "$SOAK_FOLDER/work/idle/notes"; touch "$SOAK_FOLDER/escaped"`;

export type JobKind = 'checks' | 'wrap' | 'tenants';
export type JobPlan = ReturnType<typeof planJob>;

export function planJob(seed: string, run: number, kind: JobKind) {
  const d = dice(`${seed}/${run}/job`);
  const isTenants = kind === 'tenants';
  const isWrapped = kind === 'wrap' || (isTenants && d.percent(20));
  const isSandboxed = isTenants || d.percent(50);
  const hasCheck = kind === 'checks' || d.percent(35);
  const hasCheckout = hasCheck && (isTenants || d.percent(50));
  const failing = FAILING_WORK.filter((each) => hasCheckout || !each.needsCheckout);
  const work = hasCheck ? d.pick(d.percent(50) ? HONEST_WORK : failing) : FAILING_WORK[0]!;
  const repairs = hasCheck && !isWrapped && !!work.isRepairable && d.percent(60);
  const signal = d.percent(30) && {
    name: d.pick(['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL', 'SIGKILL'] as const),
    after: d.pick(['spawn', 'request', 'answer', ...(hasCheck ? ['check', 'check'] : [])]),
    delayMs: d.below(2 ** d.below(10)),
    againMs: d.percent(20) ? d.below(20) : undefined,
  };
  const firstFault = isWrapped && d.percent(30) ? chooseFault(d) : undefined;
  return {
    id: `${seed}/${run}`,
    task: `Do job ${run}.`,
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
    answerFault: d.percent(kind === 'checks' ? 10 : 40) ? chooseFault(d) : undefined,
    exitCode: isWrapped && d.percent(15) ? 1 + d.below(3) : 0,
    answer: `Answer ${run}: é ${d.percent(30) ? apiKey : 'done'}`,
    signal: signal || undefined,
  };
}

/** The argument of the wrapped program. */
export function listSteps({ wire, task: chat, command, exitCode }: JobPlan) {
  return JSON.stringify([{ wire, chat }, { shell: command }, { wire, chat }, { exit: exitCode }]);
}

/** The model of one job. `reach` is told of the moments from which a signal may be due. */
export class JobModel {
  /** The first response, and the one that first carried the answer. The command runs between them. */
  readonly served: Attempt[] = [];
  readonly requests: string[] = [];
  readonly #plan: JobPlan;
  readonly #reach: (moment: string) => void;
  #hasRepaired = false;

  constructor(plan: JobPlan, reach: (moment: string) => void) {
    this.#plan = plan;
    this.#reach = reach;
  }

  /** `index` counts the responses of the server, which several jobs may share. */
  respond({ raw, messages }: ModelRequest, index: number): Turn {
    const { id, wire, isWrapped, command, firstFault, answerFault, answer: text } = this.#plan;
    const bash = (line: string) => ({ calls: [{ name: 'bash', input: { command: line } }] });
    const step = this.requests.push(raw) - 1;
    this.#reach(step === 0 ? 'request' : 'answer');
    if (step < 2) {
      const turn = step === 0 && !isWrapped ? bash(command) : { text };
      this.served.push(createAttempt(dice(`${id}/${step}`), wire, turn, step === 0 ? firstFault : answerFault, index));
      return this.served[step]!.turn;
    }
    if (this.#hasRepaired || !messages.at(-1)!.text.includes('exited with code')) return { text };
    this.#hasRepaired = true;
    return bash(FIX);
  }
}

export function listTraits(plan: JobPlan, { served }: JobModel) {
  const {
    isWrapped: wrapped,
    isSandboxed: sandbox,
    hasCheck: check,
    hasCheckout: checkout,
    hasSetup: setup,
    repairs,
  } = plan;
  const features = Object.entries({ wrapped, sandbox, check, checkout, setup, repairs }).flatMap(([name, is]) =>
    is ? name : [],
  );
  return [plan.wire, plan.work.name, features, served.map(describeAttempt), plan.signal?.name ?? []].flat();
}
