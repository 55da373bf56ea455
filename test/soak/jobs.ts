// Plays a job with `truerun run` or `truerun wrap`.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { orUndefined } from '../../src/util/errors.ts';
import { modelServer } from '../support/model-server.ts';
import { judgeJob } from './job-oracle.ts';
import { JobModel, type JobPlan, listSteps, listTraits, SETUP, WRAPPED_PROGRAM } from './job-plan.ts';
import { IDLE_TIMEOUT, launch, writeFiles } from './launch.ts';
import { FILE_SECRET, type Played, STOPPED } from './oracle.ts';
import { CHECK, copyRepository, describeFolder, NEW_TEST } from './project.ts';

export async function playJob(plan: JobPlan, folder: string): Promise<Played> {
  const { isWrapped, hasCheckout } = plan;
  const [dir, patch] = [join(folder, 'work'), join(folder, 'fix.patch')];
  copyRepository(dirname(folder), dir);
  writeFiles(folder, { 'work/.env': FILE_SECRET, outside: FILE_SECRET });
  const before = describeFolder(dir);

  const model = new JobModel(plan, (moment) => reach(moment));
  const server = await modelServer(plan.wire, (request, index) => model.respond(request, index), {
    checkHistory: !isWrapped,
  });
  const args = [
    isWrapped ? ['wrap'] : ['run', '-m', server.model, '--allow', 'bash', '--max-retries', '0'],
    ['--format', 'json'],
    plan.hasCheck ? ['--check', CHECK, '--patch', patch] : [],
    isWrapped ? [] : ['--check-rounds', plan.repairs ? '1' : '0'],
    hasCheckout ? ['--checkout', 'HEAD'] : [],
    plan.hasSetup ? ['--setup', SETUP] : [],
    plan.answerFault === 'stall' ? ['--idle-timeout', IDLE_TIMEOUT] : [],
    isWrapped ? ['--', process.execPath, WRAPPED_PROGRAM, listSteps(plan)] : [plan.task],
  ].flat();
  const { reach, ended } = launch({ ...plan, folder, args, env: server.env });
  const end = await ended;
  await server.close();

  const wroteNewTest = model.served.length > 1 && !hasCheckout && plan.command.includes(NEW_TEST);
  const seen = {
    ...end,
    model,
    patch: orUndefined(() => readFileSync(patch)) ?? Buffer.alloc(0),
    stopReason: end.signalled ? STOPPED[plan.signal!.name] : undefined,
    contradictions: {
      'a command wrote outside the sandbox': existsSync(join(folder, 'escaped')),
      "a private checkout changed the user's folder": hasCheckout && describeFolder(dir) !== before,
      'the new test was lost': wroteNewTest && !existsSync(join(dir, NEW_TEST)),
    },
  };
  return {
    traits: listTraits(plan, model),
    ending: end.killedBy ? 'killed' : String(end.last.terminalReason),
    faults: model.served.map(({ fault }) => fault),
    finding: await judgeJob(plan, seen, folder),
  };
}
