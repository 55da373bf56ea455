// `truerun doctor`: whether this machine has what a run needs, and how to fix what it lacks.
import { text } from 'node:stream/consumers';
import { Secrets } from '../../core/secrets.ts';
import type { RunningProcess } from '../../environment/environment.ts';
import { findProgram } from '../../environment/programs.ts';
import { findBubblewrap } from '../../environment/sandbox/probe.ts';
import { dialects, providers } from '../../model/providers/index.ts';
import { resolveModel } from '../../model/resolve.ts';
import { request } from '../../net/http.ts';
import { flagName, parseSpec, type RunInput } from '../../options/spec.ts';
import { ExportFailures } from '../../otel/failures.ts';
import { readExportRoutes } from '../../otel/settings.ts';
import { findAgent, findNamedModel } from '../../runner/selection.ts';
import { type Setup, setUp } from '../../runner/setup.ts';
import type { Env } from '../../util/env.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { oneLine } from '../../util/text.ts';

/** `-` is for what the user has not asked for. Only `FAIL` changes the exit code. */
type Finding = [state: 'ok' | 'warn' | 'FAIL' | '-', message: string];

const TIMEOUT_MS = 5000;
const MAX_MESSAGE_LENGTH = 1000;

const CHECKS: Record<string, (setup: Setup) => Promise<Finding>> = {
  sandbox: checkSandbox,
  git: checkGit,
  model: checkModel,
  collector: checkCollector,
};

export async function doctorCommand(flags: RunInput, env: Env): Promise<{ text: string; exitCode: number }> {
  const setup = await setUp(parseSpec(flags, env, flagName), { env }, new Secrets());
  const findings = await Promise.all(
    Object.entries(CHECKS).map(async ([name, check]) => {
      const [state, message] = await check(setup).catch((error: unknown): Finding => ['FAIL', errorMessage(error)]);
      return { name, state, message: oneLine(setup.secrets.mask(message), MAX_MESSAGE_LENGTH) };
    }),
  );
  await setup.environment.close();
  return {
    text: findings.map(({ name, state, message }) => `${state.padEnd(6)}${name.padEnd(11)}${message}\n`).join(''),
    exitCode: findings.some(({ state }) => state === 'FAIL') ? 1 : 0,
  };
}

async function checkSandbox({ environment, env, dir }: Setup): Promise<Finding> {
  if (!environment.isSandboxed) return ['-', 'It is off, so commands can do all that you can.'];
  const shell = await environment.start({
    program: '/bin/sh',
    args: ['-c', ':'],
    cwd: dir,
    stdio: ['ignore', 'ignore', 'ignore'],
  });
  const { code, signal } = await shell.exited;
  if (code === 0) return ['ok', `${findBubblewrap(env, dir)} ran a command.`];
  return ['FAIL', `It started, but /bin/sh ended with ${code ?? signal} in it. To run without it, pass --sandbox off.`];
}

async function checkGit({ environment, env, dir }: Setup): Promise<Finding> {
  const program = findProgram('git', env, dir);
  const stdio = ['ignore', 'pipe', 'ignore'] as const;
  const readVersion = async ({ stdio: [, stdout] }: RunningProcess): Promise<string> => (await text(stdout!)).trim();
  const version =
    program &&
    (await environment.host
      .startHelper({ program, args: ['--version'], cwd: '/', stdio: [...stdio] })
      .then(readVersion));
  if (version) return ['ok', version];
  return ['warn', 'No working git is on PATH. Install it for reviews, checks, patches and private checkouts.'];
}

async function checkModel(setup: Setup): Promise<Finding> {
  const { spec, config, env } = setup;
  const choice = findNamedModel(setup, spec, findAgent(setup, spec.agent));
  if (!choice) return describeKeys(env);
  const { name, keyCheck, keySource } = await resolveModel(choice, config, env);
  if (!keySource) return ['ok', `${name} needs no key.`];
  if (!keyCheck) return ['warn', `${name} is set up, but only a run can try it.`];

  const { host } = new URL(keyCheck.url);
  try {
    const { status, body } = await request(keyCheck.url, { ...keyCheck, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const reply = status === 400 ? await text(body) : '';
    body.destroy();
    if (status === 401 || dialects.some(({ errors }) => errors?.badKey?.test(reply))) {
      return ['FAIL', `${host} refused the key for ${name} (HTTP ${status}). Check ${keySource}.`];
    }
    // A gateway may have no such route, and a restricted key may not be allowed it.
    if (status !== 200) return ['warn', `${name} is set up, but ${host} did not confirm the key (HTTP ${status}).`];
    return ['ok', `${host} accepts the key for ${name}.`];
  } catch (error) {
    const cause = errorCode(error) === 'ABORT_ERR' ? 'no answer in time' : errorMessage(error) || errorCode(error);
    return ['FAIL', `Could not reach ${host} (${cause}). Check the base URL, the network and any proxy.`];
  }
}

/** With no model named, a key is enough, since each run may name its own. */
function describeKeys(env: Env): Finding {
  const names = Object.values(providers).flatMap(
    ({ variables }) => variables.apiKey?.filter((name) => env[name]) ?? [],
  );
  const fix = 'Pass -m PROVIDER/MODEL, or set TRUERUN_MODEL.';
  if (names.length > 0) return ['warn', `No model is named, so ${names.join(', ')} was not tried. ${fix}`];
  return ['FAIL', `No model is named, and no key such as ANTHROPIC_API_KEY is set. ${fix}`];
}

async function checkCollector({ env }: Setup): Promise<Finding> {
  const mistakes = new Set<string>();
  const routes = readExportRoutes(env, (message) => mistakes.add(message));
  if (mistakes.size > 0) return ['FAIL', [...mistakes].join(' ')];
  const route = routes.find(({ protocol }) => protocol !== 'console');
  if (!route) return ['-', 'None is set. To export traces, set OTEL_EXPORTER_OTLP_ENDPOINT.'];

  const { createExporter, send } = await import('../../otel/exporters.ts');
  const empty = route.signal === 'metrics' ? { resource: { attributes: {} }, scopeMetrics: [] } : [];
  const failures = new ExportFailures();
  failures.record(route, await send(() => createExporter(env, route, TIMEOUT_MS), empty, 2 * TIMEOUT_MS));
  const report = failures.takeReport();
  return report ? ['FAIL', report] : ['ok', `${route.url.host} takes ${route.signal} as ${route.protocol}.`];
}
