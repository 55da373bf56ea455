// Plays jobs as the tenants of one `truerun serve`, which lasts for the whole soak.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { apiKey, modelServer, wires } from '../support/model-server.ts';
import { judgeJob } from './job-oracle.ts';
import { JobModel, type JobPlan, listSteps, listTraits, SETUP, WRAPPED_PROGRAM } from './job-plan.ts';
import {
  createVariables,
  HANG_MS,
  IDLE_TIMEOUT,
  listTemporaryFiles,
  program,
  readStream,
  scheduleSignal,
  writeFiles,
} from './launch.ts';
import { FILE_SECRET, findFault, findLeak, type Finding, type Played, TOKEN } from './oracle.ts';
import { CHECK, copyRepository } from './project.ts';

/** `idle` makes no run. The others' commands try to read its folder, and it asks for their runs. */
const TOKENS = {
  shop: 'Hq3Zv8Wc1Jx6Rm9Lb4Tk7Pd2',
  bank: 'Gy5Nf2Kw9Cz4Vh7Xs1Mr8Qj3',
  mail: 'Ds8Bp3Yk6Wn1Fq4Lz9Hc2Vx7',
  idle: 'Mw2Tj7Rb4Xg9Ck1Pz6Nv3Yf8',
  operator: 'Kc6Lx1Vd8Qs3Jw7Zh2Bm5Gr9',
};
const ACTIVE = ['shop', 'bank', 'mail'] as const;
const SECRETS = [apiKey, TOKEN, FILE_SECRET, ...Object.values(TOKENS)];

export async function startService(root: string) {
  const folder = join(root, 'service');
  const models = new Map<string, JobModel>();
  const servers = await Promise.all(
    wires.map((wire) =>
      modelServer(wire, (request, index) => models.get(/Do job \d+\./.exec(request.raw)![0])!.respond(request, index), {
        keepRequests: false,
        checkHistory: false,
      }),
    ),
  );
  const names = [...ACTIVE, 'idle'] as const;
  const locateRepo = (name: string) => join(folder, 'repos', name);
  for (const name of names) copyRepository(root, locateRepo(name));
  const tenants = names.map((name) => [name, { token: `{env:${name}}`, dir: name, repos: [locateRepo(name)] }]);
  writeFiles(folder, {
    ...Object.fromEntries(names.map((name) => [`work/${name}/notes`, name === 'idle' ? FILE_SECRET : ''])),
    outside: FILE_SECRET,
    'config.json': JSON.stringify({
      tenants: Object.fromEntries(tenants),
      engines: { scripted: { command: [process.execPath, WRAPPED_PROGRAM, '{message}'] } },
    }),
  });
  const offered = servers.flatMap(({ model }) => ['--offer-model', model]);
  const flags = ['--port', '0', '--config', join(folder, 'config.json'), '--allow', 'bash', ...offered];
  const { operator, ...tokens } = TOKENS;
  const child = spawn(process.execPath, [program, 'serve', ...flags], {
    env: Object.assign(
      createVariables(folder, true),
      tokens,
      { TRUERUN_TOKEN: operator },
      ...servers.map(({ env }) => env),
    ),
    cwd: join(folder, 'work'),
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  let log = '';
  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      log += text;
      const address = /(http:\S+) for runs in /.exec(text)?.[1];
      if (address) resolve(address);
    });
    void closed.then(() => reject(new Error(`The server did not start:\n${log}`)));
  });
  const ask = (caller: keyof typeof TOKENS, path: string, method = 'GET', body?: object, key?: string) =>
    fetch(`${url}/v1/${path}`, {
      method,
      body: body && JSON.stringify(body),
      headers: {
        authorization: `Bearer ${TOKENS[caller]}`,
        'content-type': 'application/json',
        ...(key && { 'idempotency-key': key }),
      },
      signal: AbortSignal.timeout(HANG_MS),
    });
  const accepted: Record<string, number> = {};

  async function follow(plan: JobPlan, tenant: (typeof ACTIVE)[number], scratch: string): Promise<Played> {
    let id = '';
    let isCancelled = false;
    const cancel = () => {
      isCancelled = true;
      void ask(tenant, `runs/${id}/cancel`, 'POST').then((response) => response.text(), String);
    };
    const { reach } = scheduleSignal(plan.signal, cancel);
    const model = new JobModel(plan, (moment) => id && reach(moment));
    models.set(plan.task, model);
    const request = {
      ...(plan.isWrapped
        ? { engine: 'scripted', message: listSteps(plan) }
        : {
            model: servers[wires.indexOf(plan.wire)]!.model,
            message: plan.task,
            maxRetries: 0,
            checkRounds: plan.repairs ? 1 : 0,
          }),
      ...(plan.hasCheck && { repo: locateRepo(tenant), check: [CHECK] }),
      ...(plan.hasSetup && { setup: [SETUP] }),
      ...(plan.answerFault === 'stall' && { idleTimeout: IDLE_TIMEOUT }),
    };
    // Each tenant uses the same keys, for different requests.
    const key = `job-${(accepted[tenant] = (accepted[tenant] ?? 0) + 1)}`;
    const submit = async (): Promise<any> => (await ask(tenant, 'runs', 'POST', request, key)).json();
    const answer = await submit();
    if (!(id = answer.id)) throw new Error(`it was refused: ${answer.detail}`);
    reach('spawn');
    const statuses = [];
    for (const [path, method] of [
      ['', 'GET'],
      ['/events', 'GET'],
      ['/patch', 'GET'],
      ['/cancel', 'POST'],
    ]) {
      const response = await ask('idle', `runs/${id}${path}`, method);
      statuses.push(await response.text().then(() => response.status));
    }
    let stream = '';
    for await (const text of (await ask(tenant, `runs/${id}/events`)).body!.pipeThrough(new TextDecoderStream())) {
      stream += text;
      if (text.includes('"check_start"')) reach('check');
    }
    const record: any = await (await ask(tenant, `runs/${id}`)).json();
    const patch = Buffer.from(await (await ask(tenant, `runs/${id}/patch`)).arrayBuffer());
    const read = await readStream(stream);
    const output = [stream, JSON.stringify(record), ...model.requests];
    const seen = {
      ...read,
      model,
      patch,
      output,
      code: record.result?.exitCode,
      stopReason: isCancelled ? 'cancelled' : undefined,
      hung: false,
      signalled: false,
      killedBy: null,
      stdout: '',
      temporaryFiles: [],
      contradictions: {
        "the run's result is not its last event": !isDeepStrictEqual(record.result, read.last),
        'the run is not done, or belongs to another tenant': record.state !== 'done' || record.tenant !== tenant,
        [`another tenant was answered with ${statuses.join()}`]: statuses.some((status) => status !== 404),
        'the same idempotency key gave another run': (await submit()).id !== id,
      },
    };
    return {
      traits: [tenant, ...listTraits(plan, model)],
      ending: String(read.last.terminalReason),
      faults: model.served.map(({ fault }) => fault),
      finding: findLeak(output, SECRETS) ?? (await judgeJob(plan, seen, scratch)),
    };
  }

  return {
    /** The plan's signal, whichever it is, stands for a cancel. */
    async play(plan: JobPlan, run: number, scratch: string): Promise<Played> {
      const tenant = ACTIVE[run % ACTIVE.length]!;
      const played = await follow(plan, tenant, scratch).catch((error: Error): Played => {
        const count = error.name === 'TimeoutError' ? 'hangs' : 'false failures';
        return { traits: [tenant], ending: 'unknown', faults: [], finding: [count, error.message] };
      });
      // A cancelled run's last request may still be on its way.
      setTimeout(() => models.delete(plan.task), HANG_MS).unref();
      return played;
    },

    /** Stops the server, and gives what is wrong with it as a whole. */
    async stop(): Promise<Finding[]> {
      const usage: any = await ask('operator', 'usage?by=tenant').then((response) => response.json(), String);
      const counted = Object.fromEntries((usage.rows ?? []).map(({ key, runs }: any) => [key, runs]));
      // A worker keeps its mirrors for as long as it runs.
      const left = (await listTemporaryFiles(folder, false)).filter((name) => !name.includes('mirrors'));
      child.kill('SIGTERM');
      let hung = false;
      const watchdog = setTimeout(() => (hung = child.kill('SIGKILL')), HANG_MS);
      await closed;
      clearTimeout(watchdog);
      await Promise.all(servers.map((server) => server.close()));
      left.push(...(await listTemporaryFiles(folder, true)));
      return [
        findFault('hangs', { 'it did not stop': hung }),
        findFault('contradictions', {
          [`its usage counts ${JSON.stringify(counted)} of ${JSON.stringify(accepted)}`]: !isDeepStrictEqual(
            counted,
            accepted,
          ),
          'a command wrote outside the sandbox': existsSync(join(folder, 'escaped')),
        }),
        findFault('leftover checkouts', { [left.join(', ')]: left.length > 0 }),
        findLeak([log], SECRETS),
      ].filter((finding) => finding !== undefined);
    },
  };
}
