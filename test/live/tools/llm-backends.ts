// Phoenix and MLflow, each with an empty store and its own telemetry off. Phoenix's gRPC port listens on every address,
// so start it only where loopback is the only network.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { pip } from './install.ts';
import { answers, freePort, start } from './start.ts';

export const installPhoenix = () => pip('phoenix');
export const installMlflow = () => pip('mlflow');

/** Gives a server a folder and a port for the length of the test. */
async function prepareServer(bin: string) {
  const [home, port] = [await mkdtemp(join(tmpdir(), 'truerun-backend-')), String(await freePort())];
  onTestFinished(() => rm(home, { recursive: true, force: true }));
  const url = `http://127.0.0.1:${port}`;
  async function serve([program, ...args]: string[], env: object, healthPath: string): Promise<string> {
    const variables = { HOME: home, PATH: `${bin}:/usr/bin:/bin`, ...env };
    const service = await start(join(bin, program!), args, variables, () => answers(url + healthPath));
    onTestFinished(() => service.stop());
    return url;
  }
  return { home, port, serve };
}

/** Returns its URL. */
export async function startPhoenix(): Promise<string> {
  const { port, serve } = await prepareServer(await installPhoenix());
  const env = {
    PHOENIX_HOST: '127.0.0.1',
    PHOENIX_PORT: port,
    PHOENIX_GRPC_PORT: String(await freePort()),
    PHOENIX_TELEMETRY_ENABLED: 'false',
    PHOENIX_ALLOW_EXTERNAL_RESOURCES: 'false',
  };
  return serve(['phoenix', 'serve'], env, '/healthz');
}

/** Returns its URL. */
export async function startMlflow(): Promise<string> {
  const { home, port, serve } = await prepareServer(await installMlflow());
  const store = ['--backend-store-uri', `sqlite:///${home}/mlflow.db`, '--artifacts-destination', home];
  const env = {
    MLFLOW_DISABLE_TELEMETRY: 'true',
    MLFLOW_MODEL_CATALOG_URI: '',
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false',
  };
  return serve(['mlflow', 'server', '--host', '127.0.0.1', '--port', port, '--workers', '1', ...store], env, '/health');
}
