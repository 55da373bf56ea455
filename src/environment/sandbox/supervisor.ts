// The first program inside a sandbox, built as dist/supervisor.cjs. It starts commands when truerun asks, so that they
// all share one sandbox. It holds no secret and enforces nothing: a command that takes it over gains no more access.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { connect, Socket } from 'node:net';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { Processes } from '../processes.ts';
import { forward } from './forward.ts';
import {
  CONTROL_FD,
  PIPES_SOCKET,
  receiveMessages,
  sendMessage,
  SOCKETS_FOLDER,
  type SupervisorRequest,
} from './messages.ts';

const control = new Socket({ fd: CONTROL_FD });
const processes = new Processes();
const children = new Map<number, ChildProcess>();

// Models end their servers with `pkill node`, which must miss this process.
process.title = 'truerun-sandbox';
for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM', 'SIGUSR1']) process.on(signal, () => {});
control.on('error', () => {}).on('close', () => process.exit());

receiveMessages<SupervisorRequest & { id: number }>(control, (request) => {
  const { id } = request;
  handle(request, id).then(
    (value) => sendMessage(control, { type: 'done', id, value: value ?? undefined }),
    (error) => sendMessage(control, { type: 'failed', id, message: errorMessage(error), code: errorCode(error) }),
  );
});

async function handle(request: SupervisorRequest, id: number): Promise<boolean | void> {
  switch (request.type) {
    case 'forward':
      await forward({ host: '127.0.0.1', port: request.port }, () => ({ path: request.socket }));
      // Some clients try only the first address of `localhost`, and some machines have no IPv6.
      await forward({ host: '::1', port: request.port }, () => ({ path: request.socket })).catch(() => {});
      return;
    case 'start':
      return start(request, id);
    case 'isRunning':
      return processes.isRunning(children.get(request.process)!);
    case 'stop':
      return processes.stop(children.get(request.process)!);
    case 'stopAll':
      return processes.stop();
  }
}

async function start(
  { program, args, cwd, env, pipes }: SupervisorRequest & { type: 'start' },
  id: number,
): Promise<void> {
  const stdio = await Promise.all(pipes.map(async (name) => (name === null ? 'ignore' : openPipe(name))));
  try {
    const child = await processes.spawn(program, args, { cwd, env, stdio });
    children.set(id, child);
    child.once('exit', (code, signal) => sendMessage(control, { type: 'exited', id, code, signal }));
  } finally {
    for (const pipe of stdio) if (pipe !== 'ignore') pipe.destroy();
  }
}

/** The command gets the connection itself, so its output goes to truerun without passing through this process. */
async function openPipe(name: string): Promise<Socket> {
  // It is paused from the start, or it would read what is meant for the command.
  const socket = connect(`${SOCKETS_FOLDER}/${PIPES_SOCKET}`).pause();
  await once(socket, 'connect');
  await new Promise((resolve) => socket.on('error', resolve).write(name, resolve));
  return socket;
}
