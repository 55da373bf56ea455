// Runs the built command. Every stream that a test sees is checked against the published schema, by the verifier, and
// against the exit code.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, onTestFinished } from 'vitest';
import type { EventOf, RunEvent, RunResult } from '../../src/protocol/events.ts';
import { Verifier } from '../../src/trace/verify.ts';
import { modelServer, type ModelServerOptions, type Turns, type Wire } from './model-server.ts';
import { type Sandbox, sandbox } from './sandbox.ts';

export const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));

const schema = JSON.parse(readFileSync(new URL('../../docs/events.schema.json', import.meta.url), 'utf8'));
const fitsSchema = new Ajv2020({ strict: false }).compile(schema);

export interface Launch {
  box?: Sandbox;
  /** Added to the sandbox's bare environment. */
  env?: Record<string, string | undefined>;
  /** Text to pipe in, or `open` for a pipe that the test writes to itself. By default there is no stdin. */
  stdin?: string;
  /** Runs it as this user and group, which only root can do. */
  uid?: number | undefined;
}

export function parseEvents(ndjson: string): RunEvent[] {
  return ndjson
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** Checks a whole stream, and gives ways to look into it. */
export function checked(events: RunEvent[], exitCode?: number | null) {
  const verifier = new Verifier();
  for (const event of events) {
    if (!fitsSchema(event)) expect.fail(`${JSON.stringify(event)}: ${JSON.stringify(fitsSchema.errors)}`);
    verifier.add(event);
  }
  const report = verifier.finish();
  expect(report.state, report.message).toBe('whole');
  if (exitCode !== undefined) expect(exitCode, report.message).toBe(report.exitCode);
  const all = <Type extends RunEvent['type']>(type: Type) =>
    events.filter((event): event is EventOf<Type> => event.type === type);
  return { events, all, result: events.at(-1) as RunResult };
}

/** Starts `truerun ARGS`. */
export function start(args: string[], { box = sandbox(), env, stdin, uid }: Launch = {}) {
  const child = spawn(process.execPath, [program, ...args], {
    cwd: box.dir,
    uid,
    gid: uid,
    env: { ...box.env, ...env },
    stdio: [stdin === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin?.on('error', () => {});
  if (stdin !== undefined && stdin !== 'open') child.stdin!.end(stdin);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]!.setEncoding('utf8').on('data', (text) => (output[name] += text));
  }
  const done = new Promise<typeof output & { code: number | null }>((resolve) =>
    child.on('close', (code) => resolve({ ...output, code })),
  );
  /** Resolves once this text has been written. */
  const sees = (text: string, where: keyof typeof output = 'stdout') =>
    new Promise<void>((resolve, reject) => {
      const look = () => output[where].includes(text) && resolve();
      child[where]!.on('data', look);
      look();
      void done.then(() => reject(new Error(`It ended without "${text}":\n${output.stdout}${output.stderr}`)));
    });
  return { child, box, done, sees };
}

export function truerun(args: string[], launch?: Launch) {
  return start(args, launch).done;
}

/** Starts `truerun run --format json ARGS`. Call `ended` for its checked stream. */
export function startRun(args: string[], launch?: Launch) {
  const started = start(['run', '--format', 'json', ...args], launch);
  const ended = async () => {
    const output = await started.done;
    return { ...output, box: started.box, ...checked(parseEvents(output.stdout), output.code) };
  };
  return { ...started, ended };
}

export function run(args: string[], launch?: Launch) {
  return startRun(args, launch).ended();
}

/** A model server that is closed when the test ends. */
export async function serveModel(wire: Wire, turns: Turns, options?: ModelServerOptions) {
  const server = await modelServer(wire, turns, options);
  onTestFinished(() => server.close());
  return server;
}

/** One run against a model server that plays these turns. */
export async function play(wire: Wire, turns: Turns, args: string[] = [], launch: Launch = {}) {
  const server = await serveModel(wire, turns);
  const ran = await run(['-m', server.model, ...args, 'Do the task'], {
    ...launch,
    env: { ...server.env, ...launch.env },
  });
  return { ...ran, server, requests: server.requests };
}
