// Judges a job by what its agent really did and what the server really sent it.
import { apiKey } from '../support/model-server.ts';
import type { JobModel, JobPlan } from './job-plan.ts';
import { type Ended, findFault, type Finding, judgeRemains, judgeStream } from './oracle.ts';
import { isGoodPatch } from './project.ts';

interface Seen extends Ended {
  model: JobModel;
  patch: Buffer;
  /** The reason for the signal or the cancel, if the run was sent one. */
  stopReason: string | undefined;
  /** Statements that must be false however the run ended. */
  contradictions: Record<string, unknown>;
}

/** `folder` is where the patch may be tried. */
export async function judgeJob(plan: JobPlan, seen: Seen, folder: string): Promise<Finding | undefined> {
  const { model, patch, report, last } = seen;
  const finding =
    judgeRemains({ ...seen, output: [...seen.output, patch.toString(), ...model.requests] }) ??
    judgeStream(seen, model.requests.length) ??
    findFault('contradictions', seen.contradictions);
  if (finding || report.state === 'short') return finding;
  return last.terminalReason === 'completed' ? judgeSuccess(plan, seen, folder) : judgeFailure(plan, seen);
}

async function judgeSuccess(plan: JobPlan, { model, last, patch }: Seen, folder: string) {
  const { hasCheck, changes = [], work, exitCode, answer } = plan;
  const changed = last.changes?.map(({ path }) => path).toSorted();
  return findFault('false successes', {
    'no whole answer was sent': !model.served[1]?.mayPass,
    [`the answer is ${JSON.stringify(last.text)}`]: last.text !== answer.replace(apiKey, '[masked]'),
    [`the program exited with ${exitCode}`]: exitCode !== 0,
    [`the checks passed on "${work.name}"`]: hasCheck && !plan.changes,
    'no check is recorded as passed': hasCheck && !last.checks?.[0]?.passed,
    [`the changes are ${changed?.join()}`]: hasCheck && changed?.join() !== changes.toSorted().join(),
    'the patch does not fix a clean copy': hasCheck && !(await isGoodPatch(folder, patch, changes)),
  });
}

function judgeFailure(plan: JobPlan, { model, last, stopReason, report }: Seen): Finding | undefined {
  const answer = model.served[1];
  const afterAnswer = plan.exitCode !== 0 ? 'agent_failed' : plan.hasCheck && !plan.changes && 'check_failed';
  const possible = [stopReason ?? [], answer?.reasons ?? [], answer?.mayPass && afterAnswer ? afterAnswer : []].flat();
  return possible.includes(last.terminalReason!) ? undefined : ['false failures', report.message];
}
