// One running bubblewrap, and the way to start processes inside it.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { Failure } from '../../protocol/failure.ts';
import { orUndefined } from '../../util/errors.ts';
import type { ProcessRequest, RunningProcess } from '../environment.ts';
import { whenStarted } from '../processes.ts';
import {
  CONTROL_FD,
  PIPE_NAME_BYTES,
  PIPES_SOCKET,
  receiveMessages,
  sendMessage,
  type SupervisorReply,
  type SupervisorRequest,
} from './messages.ts';

const ARGUMENTS_FD = 4;
const INFO_FD = 5;
/** The supervisor gives commands one second between TERM and KILL. */
const STOP_TIMEOUT_MS = 1500;
const REPLY_TIMEOUT_MS = 30_000;
/** Enough for the pipes of all the commands that may run at once. */
const MAX_PIPES = 1024;
const MAX_STDERR_LENGTH = 4000;

type Exit = Awaited<RunningProcess['exited']>;

export interface BubblewrapOptions {
  /** The path of `bwrap`. */
  program: string;
  /** The namespaces and the mounts. */
  args: string[];
  /** The command that starts the supervisor inside. */
  supervisor: string[];
  /** The folder on the host that the sandbox sees as its folder of sockets. */
  socketsFolder: string;
}

/** Bubblewrap could not make the sandbox. The message is what it printed. */
export class StartError extends Error {}

export class Bubblewrap {
  readonly #child: ChildProcess;
  readonly #control: Duplex;
  readonly #pipeServer: Server;
  /** Resolves once every process in the sandbox is gone. */
  readonly #ended: Promise<void>;
  /** The process whose death ends all the others, as the host numbers it. */
  readonly #initPid: Promise<number | undefined>;
  readonly #replies = new Map<number, (reply: SupervisorReply | undefined) => void>();
  readonly #exits = new Map<number, (exit: Exit) => void>();
  readonly #awaitedPipes = new Map<string, (socket: Socket | undefined) => void>();
  readonly #sockets = new Set<Socket>();
  #stderr = '';
  #lastID = 0;
  #hasStartedProcess = false;

  /** Resolves as soon as the sandbox stands. The supervisor is still starting then, and requests wait for it. */
  static async start({ program, args, supervisor, socketsFolder }: BubblewrapOptions): Promise<Bubblewrap> {
    const pipeServer = createServer();
    pipeServer.maxConnections = MAX_PIPES;
    await once(pipeServer.listen(join(socketsFolder, PIPES_SOCKET)), 'listening');
    const command = ['/bin/sh', '-c', `echo >&${CONTROL_FD}; exec "$@"`, 'sh', ...supervisor];
    // The arguments go through a descriptor, where their number has no limit and no process list shows them.
    const child = spawn(program, ['--args', String(ARGUMENTS_FD), ...command], {
      cwd: '/',
      env: {},
      detached: true,
      stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe', 'pipe'],
    });
    await whenStarted(child).catch((error: unknown) => {
      pipeServer.close();
      throw error;
    });
    const sandbox = new Bubblewrap(child, pipeServer);
    const all = ['--info-fd', String(INFO_FD), ...args];
    sandbox
      .#stream(ARGUMENTS_FD)
      .resume()
      .end(all.map((argument) => `${argument}\0`).join(''));
    const stands = new Promise<boolean>((resolve) => sandbox.#control.once('data', () => resolve(true)));
    if (await Promise.race([stands, sandbox.#ended])) return sandbox;
    throw new StartError(sandbox.#stderr);
  }

  private constructor(child: ChildProcess, pipeServer: Server) {
    this.#child = child;
    this.#pipeServer = pipeServer.on('connection', (socket) => this.#acceptPipe(socket)).on('error', () => {});
    for (const stream of child.stdio) stream?.on('error', () => {});
    this.#control = this.#stream(CONTROL_FD).on('close', () => void this.#kill());
    receiveMessages<SupervisorReply>(this.#control, (reply) => {
      if (reply.type === 'exited') this.#exits.get(reply.id)?.({ code: reply.code, signal: reply.signal });
      else this.#replies.get(reply.id)?.(reply);
    });
    child.stderr!.setEncoding('utf8').on('data', (more: string) => {
      this.#stderr = (this.#stderr + more).slice(-MAX_STDERR_LENGTH);
    });
    this.#initPid = text(this.#stream(INFO_FD))
      .then((info) => (JSON.parse(info) as { 'child-pid': number })['child-pid'])
      .catch(() => undefined);
    this.#ended = new Promise((resolve) => child.once('close', () => resolve(this.#release())));
  }

  /** False once the sandbox has ended, as it does when a command kills the supervisor. */
  get isAlive(): boolean {
    return !this.#control.destroyed;
  }

  /** The folder in the host's /proc that shows the sandbox's mounts and its root. */
  async locateProcess(): Promise<string> {
    return `/proc/${await this.#initPid}`;
  }

  /** Makes a port on the sandbox's loopback lead to a Unix socket, which is given by its path inside. */
  async forward(port: number, socket: string): Promise<void> {
    await this.#request({ type: 'forward', port, socket });
  }

  /** The process gets no variables but those of the request. */
  async start({ program, args, cwd, env = {}, stdio }: ProcessRequest): Promise<RunningProcess> {
    this.#hasStartedProcess = true;
    const id = ++this.#lastID;
    const pipes = stdio.map((use, fd) => (use === 'pipe' ? `${id}.${fd}`.padEnd(PIPE_NAME_BYTES) : null));
    const connected = pipes.map(async (name) => (name === null ? undefined : waitFor(this.#awaitedPipes, name)));
    const exited = waitFor(this.#exits, id);
    await this.#request({ type: 'start', program, args, cwd, env, pipes }, id);
    const streams = await Promise.all(connected);
    if (streams.some((stream, fd) => !stream && pipes[fd])) throw this.#describeLoss();
    const closings = streams.slice(1).map(async (stream) => {
      if (stream && !stream.closed) await new Promise((resolve) => stream.once('close', resolve));
    });
    // As for a child process of our own, output that nobody reads must not keep the pipes open.
    void exited.then(() => setImmediate(() => streams.forEach((stream) => stream?.resume())));
    return {
      stdio: streams,
      exited,
      closed: Promise.all([exited, ...closings]).then(() => {}),
      isRunning: async () => (await this.#request({ type: 'isRunning', process: id }).catch(() => false)) === true,
      stop: async () => {
        await this.#request({ type: 'stop', process: id }).catch(() => {});
      },
    };
  }

  /** Asks the commands to end, and then ends whatever is left, however it has detached itself. */
  async close(): Promise<void> {
    if (this.#hasStartedProcess) await this.#request({ type: 'stopAll' }).catch(() => {});
    await this.#kill();
    await this.#ended;
  }

  async #kill(): Promise<void> {
    const pid = await this.#initPid;
    const hasExited = (this.#child.exitCode ?? this.#child.signalCode) !== null;
    if (pid && !hasExited) orUndefined(() => process.kill(pid, 'SIGKILL'));
  }

  async #request(request: SupervisorRequest, id: number = ++this.#lastID): Promise<boolean | undefined> {
    if (!this.isAlive) throw this.#describeLoss();
    const replied = waitFor(this.#replies, id);
    sendMessage(this.#control, { ...request, id });
    // A command can freeze the supervisor, so one that does not answer is killed with its sandbox.
    const timer = setTimeout(() => void this.#kill(), request.type === 'stopAll' ? STOP_TIMEOUT_MS : REPLY_TIMEOUT_MS);
    const reply = await replied;
    clearTimeout(timer);
    if (reply?.type === 'failed') throw Object.assign(new Error(reply.message), { code: reply.code });
    if (reply?.type !== 'done') throw this.#describeLoss();
    return reply.value;
  }

  #acceptPipe(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    const readName = (): void => {
      const name = socket.read(PIPE_NAME_BYTES) as Buffer | null;
      if (!name) return;
      socket.off('readable', readName);
      const deliver = this.#awaitedPipes.get(name.toString());
      if (deliver) deliver(socket);
      else socket.destroy();
    };
    socket.on('readable', readName);
  }

  /** Settles everything that still waits for the sandbox. */
  #release(): void {
    this.#pipeServer.close();
    for (const settle of [...this.#replies.values(), ...this.#awaitedPipes.values()]) settle(undefined);
    for (const settle of this.#exits.values()) settle({ code: null, signal: 'SIGKILL' });
    for (const socket of this.#sockets) socket.unref();
  }

  #describeLoss(): Failure {
    return new Failure('tool_error', `The sandbox ended before the command could start. ${this.#stderr}`.trim());
  }

  #stream(fd: number): Duplex {
    return (this.#child.stdio as unknown as Duplex[])[fd]!;
  }
}

/** Waits until the function that it puts in the map is called. */
function waitFor<Key, Value>(waiting: Map<Key, (value: Value) => void>, key: Key): Promise<Value> {
  return new Promise((resolve) => {
    waiting.set(key, (value) => {
      waiting.delete(key);
      resolve(value);
    });
  });
}
