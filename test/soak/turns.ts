// Plays a run of truerun's own agent against a faulty model server.
import { join } from 'node:path';
import { modelServer } from '../support/model-server.ts';
import { dice } from './dice.ts';
import { IDLE_TIMEOUT, launch, read, readStart, writeFiles } from './launch.ts';
import type { Played } from './oracle.ts';
import { createAttempt, describeAttempt } from './responses.ts';
import { judge, type Served, triesAt } from './turn-oracle.ts';
import { planTurns } from './turn-plan.ts';

export async function playTurns(seed: string, run: number, folder: string): Promise<Played> {
  const plan = planTurns(seed, run);
  const dir = join(folder, 'work');
  const eventsFile = plan.json ? undefined : join(plan.eventsInside ? dir : folder, 'events.ndjson');
  writeFiles(dir, plan.files);
  const countEdits = () => Number(/^edit (\d+)/.exec(readStart(join(dir, 'big.txt')))?.[1] ?? 0);
  let editsAtSignal: number | undefined;

  const served: Served[] = [];
  const d = dice(`${plan.id}/play`);
  const signalAtStep = d.below(plan.steps.length);
  const server = await modelServer(plan.wire, ({ messages }, index) => {
    // However a child ends, its parent must go on.
    if (messages[0]!.text.includes('child')) return d.pick([{ text: 'Helped.' }, { status: 400 }, { cutAt: 50 }]);
    // The process that a command leaves behind earns a reminder, after which the answer is given again.
    const answer = plan.steps.at(-1)!;
    if (messages.at(-1)!.text.startsWith('This is still running')) return { ...answer, calls: answer.calls?.slice(-1) };
    const step = messages.filter(({ results }) => results.length > 0).length;
    const tries = triesAt(served, step);
    const [turn, fault] = [plan.steps[step] ?? {}, plan.faults[step]?.[tries]];
    const attempt = createAttempt(dice(`${plan.id}/${step}/${tries}`), plan.wire, turn, fault, index);
    served.push({ ...attempt, step, afterSignal: state.signalled });
    if (step === signalAtStep) reach('request');
    if (step === plan.steps.length - 1) reach('answer');
    return attempt.turn;
  });
  const args = [
    ['run', '-m', server.model, '--allow', 'bash', '--max-retries', String(plan.retries)],
    eventsFile ? ['--events', eventsFile] : ['--format', 'json'],
    plan.structured ? ['--output-schema', 'schema.json'] : [],
    plan.timeoutMs ? ['--timeout', `${plan.timeoutMs}ms`] : [],
    plan.deltas ? ['--deltas'] : [],
    plan.faults.flat().includes('stall') ? ['--idle-timeout', IDLE_TIMEOUT] : [],
    'Do the task',
  ].flat();
  const onSignal = () => void (editsAtSignal ??= countEdits());
  const { state, reach, isArmed, ended } = launch({ ...plan, folder, args, env: server.env, eventsFile, onSignal });
  const watchEdits = setInterval(
    () => plan.signal?.after === 'edit' && !isArmed() && countEdits() > 0 && reach('edit'),
    10,
  );
  const seen = await ended;
  clearInterval(watchEdits);
  await server.close();

  return {
    traits: [plan.wire, plan.isSandboxed ? 'sandbox' : [], served.map(describeAttempt), plan.signal?.name ?? []].flat(),
    ending: seen.killedBy ? 'killed' : String(seen.last.terminalReason),
    faults: served.map(({ fault }) => fault),
    finding: judge(plan, {
      ...seen,
      served,
      marks: read(join(dir, 'marks')),
      printed: plan.json ? undefined : seen.stdout,
      editsAtSignal,
      editsDone: countEdits(),
      output: [...seen.output, ...server.requests.map(({ raw }) => raw)],
    }),
  };
}
