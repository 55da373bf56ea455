// Starts the built `truerun serve` or `truerun worker`, and speaks to a server as its callers do.
import { expect } from 'vitest';
import { sandbox } from './sandbox.ts';
import { checked, type Launch, parseEvents, start } from './truerun.ts';

export const token = 'token-for-tests-0123456789';

export function clientOf(url: string, bearer = token) {
  const api = (
    path: string,
    { headers, ...init }: Omit<RequestInit, 'headers'> & { headers?: Record<string, string> } = {},
  ) => fetch(url + path, { ...init, headers: { authorization: `Bearer ${bearer}`, ...headers } });
  const post = (body: unknown, headers = {}) =>
    api('/v1/runs', {
      method: 'POST',
      body: typeof body === 'string' ? body : JSON.stringify(body),
      headers: { 'content-type': 'application/json', ...headers },
    });
  const get = async (id: string, query = ''): Promise<any> => (await api(`/v1/runs/${id}${query}`)).json();
  const cancel = (id: string) => api(`/v1/runs/${id}/cancel`, { method: 'POST' });

  /** Gives the id of the accepted run. */
  async function submit(body: object, headers = {}): Promise<string> {
    const response = await post({ message: 'Do the task', ...body }, headers);
    const answer: any = await response.json();
    expect(response.status, answer.detail).toBe(202);
    return answer.id;
  }

  /** Follows a run to its end. The stream is verified, and must agree with the run's result. */
  async function ended(id: string) {
    const events = parseEvents(await (await api(`/v1/runs/${id}/events`)).text());
    const { state, result } = await get(id);
    expect({ state, result }).toEqual({ state: 'done', result: events.at(-1) });
    return { id, ...checked(events, result.exitCode) };
  }

  /** Resolves once the run's stream holds this text. */
  async function reaches(id: string, text: string) {
    let seen = '';
    for await (const chunk of (await api(`/v1/runs/${id}/events`)).body!) {
      if ((seen += Buffer.from(chunk)).includes(text)) return;
    }
    throw new Error(`It ended without "${text}":\n${seen}`);
  }

  const run = async (body: object, headers = {}) => ended(await submit(body, headers));
  return { url, api, post, get, cancel, submit, ended, reaches, run };
}

async function launch(args: string[], greeting: string, { box = sandbox(), env }: Launch = {}) {
  const started = start(args, { box, env: { TRUERUN_TOKEN: token, ...env } });
  let stderr = '';
  started.child.stderr!.on('data', (text) => (stderr += text));
  await started.sees(greeting, 'stderr');
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (started.child.kill(signal), started.done);
  return { ...started, stop, stderr: () => stderr };
}

/** A server on a free port whose root is the sandbox's workspace. It is killed when the test ends. */
export async function serve(args: string[] = [], options?: Launch) {
  const port = args.includes('--port') ? [] : ['--port', '0'];
  const server = await launch(['serve', ...port, ...args], ' for runs in ', options);
  return { ...server, ...clientOf(/http:\S+/.exec(server.stderr())![0]) };
}

export function worker(args: string[], options?: Launch) {
  return launch(['worker', ...args], 'Taking runs', options);
}

/** A worker that serves its probes and metrics on a free port. */
export async function workerWithPort(args: string[], options?: Launch) {
  const started = await worker(['--port', '0', ...args], options);
  const { url, api } = clientOf(/http:\S+/.exec(started.stderr())![0]);
  return { ...started, url, api };
}
