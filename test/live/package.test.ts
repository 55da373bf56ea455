// Installs the package as users do, outside the checkout, and uses each of its interfaces there.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { providers } from '../../src/model/providers/index.ts';
import { collector, grpcCollector } from '../support/collector.ts';
import { npmEnv } from '../support/npm.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { clientOf, token } from '../support/service.ts';
import { checked, parseEvents, serveModel } from '../support/truerun.ts';
import { logins } from './package-logins.ts';
import { startValkey } from './tools.ts';

const checkout = fileURLToPath(new URL('../..', import.meta.url));
const exec = promisify(execFile);
const npm = (cwd: string, ...args: string[]) =>
  exec('npm', [...args, '--loglevel=error', '--no-audit', '--no-fund'], { cwd, env: npmEnv });

async function useCommand(box: Sandbox, truerun: string) {
  const model = await serveModel('anthropic', [
    { calls: [{ name: 'grep', input: { pattern: 'teh' } }] },
    { calls: [{ name: 'edit', input: { filePath: 'note.txt', oldString: 'teh', newString: 'the' } }] },
    { calls: [{ name: 'bash', input: { command: 'cat note.txt' } }] },
    { text: 'Fixed.' },
  ]);
  const otlp = await collector();
  const options = { cwd: box.dir, env: { ...box.env, ...model.env, ...otlp.env } };

  box.write('note.txt', 'teh end');
  const { stdout } = await exec(
    truerun,
    ['run', '--no-stdin', '--print-logs', '--format=json', '--allow=bash', '-m', model.model, 'Fix it'],
    options,
  );
  const { all, result } = checked(parseEvents(stdout), 0);
  expect(all('tool_use').map(({ part }) => part.state.output)).toMatchObject([
    expect.stringContaining('note.txt'),
    expect.any(String),
    'the end',
  ]);
  expect(otlp.spans().map(({ spanID }) => spanID)).toContain(result.spanID);

  const agent = spawn(truerun, ['acp', '-m', 'script/ok'], options);
  const frames = createInterface({ input: agent.stdout })[Symbol.asyncIterator]();
  const ask = async (method: string, params: object) => {
    agent.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
    for (;;) {
      const frame = JSON.parse((await frames.next()).value);
      if (frame.id === method) return frame.result;
    }
  };
  await ask('initialize', { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await ask('session/new', { cwd: box.dir, mcpServers: [] });
  expect(await ask('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'Hi' }] })).toMatchObject({
    stopReason: 'end_turn',
  });
  agent.stdin.end();
  expect(await once(agent, 'close')).toEqual([0, null]);
}

const manifest = JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8'));
const pinned = (...names: string[]) => names.map((name) => `${name}@${manifest.devDependencies[name]}`);

async function compile(box: Sandbox, files: string[], options = {}) {
  const compilerOptions = { strict: true, module: 'nodenext', target: 'es2023', types: ['node'], ...options };
  box.write('tsconfig.json', JSON.stringify({ compilerOptions, files }));
  await exec(join(checkout, 'node_modules/.bin/tsc'), [], { cwd: box.dir }).catch((error) => expect.fail(error.stdout));
}

const node = async (box: Sandbox, args: string[], env = {}) =>
  (await exec(process.execPath, args, { cwd: box.dir, env: { ...box.env, ...env } })).stdout;

/** Type-checks and runs the examples of docs/library.md. */
async function useLibrary(box: Sandbox) {
  const doc = readFileSync(join(checkout, 'docs/library.md'), 'utf8');
  const files = [...doc.matchAll(/```ts\n(.*?)```/gs)].map(([, source], index) => {
    box.write(`example-${index}.ts`, source!);
    return `example-${index}.ts`;
  });
  await compile(box, files);
  const outputs = [];
  for (const file of files) outputs.push(await node(box, [file.replace('.ts', '.js')]));
  expect(outputs).toEqual([
    expect.stringContaining('glob completed'),
    'completed\n',
    expect.stringMatching(/MALFORMED.*\nwhole 1\n/),
  ]);
}

/** It uses every export and option that the library had in 1.0. Each expected error shows that a type is not `any`. */
const TYPED_PROGRAM = `
import { createAnthropic } from '@ai-sdk/anthropic';
import { tool } from 'ai';
import { type EventOf, type ExtraTool, type PermissionRequest, readEvents, type Reason, reasons, type Report, run, type Run, type RunEvent, type RunOptions, type RunResult, type Usage, Verifier, verify } from 'truerun';
import { z } from 'zod';

const ticket: ExtraTool = tool({ inputSchema: z.object({ id: z.number() }), execute: ({ id }) => 'Ticket ' + id.toFixed() });
const options: RunOptions = {
  message: 'Go',
  model: createAnthropic()('claude-sonnet-4-5'),
  extraTools: { ticket },
  onPermission: async ({ permission }: PermissionRequest) => (permission === 'bash' ? 'always' : false),
  signal: new AbortController().signal,
  env: process.env,
  traceparent: '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01',
  allow: ['read'],
  tools: ['ticket'],
  save: false,
  timeout: 60_000,
  events: 'typed.ndjson',
};
const job: Run = run(options);
const result: RunResult = await job.result;
const [reason, usage]: [Reason, Usage] = [result.terminalReason, result.usage];
const verifier = new Verifier();
const calls: EventOf<'tool_use'>[] = [];
for await (const { event } of readEvents('typed.ndjson')) {
  verifier.add(event satisfies RunEvent);
  if (event.type === 'tool_use') calls.push(event);
}
const reports: Report[] = [verifier.finish(), await verify('typed.ndjson')];
console.log(reason, reasons[reason].exit, usage.inputTokens, calls.length, reports.map(({ state }) => state).join());

export function neverCalled() {
  run({ model: 'script/ok', outputSchema: z.toJSONSchema(z.object({ id: z.number() })) });
  // @ts-expect-error
  run({ maxTurn: 1 });
  // @ts-expect-error
  run({ model: { modelId: 'half of a model' } });
  // @ts-expect-error
  result.exitCode.length;
  // @ts-expect-error
  calls[0]!.part.tool.toFixed();
}`;

/** The host's API is older than the one in the bundle. */
const TRACED_PROGRAM = `
import { context, trace } from '@opentelemetry/api';
import { NodeTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { run } from 'truerun';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const outer = trace.getTracer('app').startSpan('outer');
const result = await context.with(trace.setSpan(context.active(), outer), () => run({ message: 'Go', model: 'script/ok' }).result);
const exported = exporter.getFinishedSpans().map((span) => span.spanContext().spanId);
console.log(JSON.stringify({ outer: outer.spanContext().spanId, result, exported }));`;

describe("npm pack's tarball", () => {
  /** Nothing else is installed here, so a package that the bundle lacks cannot be found by chance. */
  const alone = sandbox({ 'package.json': '{"type": "module"}' }, afterAll);
  const truerun = join(alone.dir, 'node_modules/.bin/truerun');
  let tarball: string;
  let packed: string[];

  beforeAll(async () => {
    const { stdout } = await npm(checkout, 'pack', '--json', '--pack-destination', alone.root);
    const [{ filename, files }] = JSON.parse(stdout);
    [tarball, packed] = [join(alone.root, filename), files.map(({ path }) => path)];
    await npm(alone.dir, 'install', tarball);
  });

  test('holds only what runs, and installs in under 40 MB with ripgrep alone', () => {
    const needed =
      /^(dist\/.*\.(c?js|css|d\.ts)|dist\/LICENSES\.txt|package\.json|README\.md|src\/model\/prices\/LICENSE)$/;
    expect(packed.filter((path) => !needed.test(path))).toEqual([]);
    const modules = join(alone.dir, 'node_modules');
    expect(readdirSync(modules).filter((name) => !name.startsWith('.'))).toEqual(['@vscode', 'truerun']);
    expect(Number.parseInt(execFileSync('du', ['-sm', modules], { encoding: 'utf8' }))).toBeLessThan(40);
  });

  test.for([
    '@azure/identity',
    '@grpc/grpc-js',
    '@tanstack/virtual-core',
    '@types/json-schema',
    'bullmq',
    'google-auth-library',
    'luxon',
    'zod',
  ])('holds the licence of %s', (name) => {
    const entries = alone.read('node_modules/truerun/dist/LICENSES.txt').split(/^={80}\s+/m);
    expect(entries.find((entry) => entry.startsWith(`${name} `))).toMatch(/copyright/i);
  });

  test('runs tools, prints logs, exports and speaks ACP', () => useCommand(sandbox(), truerun));

  test('is tried below with every provider', () => {
    const tried = new Set(logins.map(({ model }) => model.split('/')[0]));
    expect(Object.keys(providers).filter((name) => !tried.has(name))).toEqual(['script']);
  });

  // The command and the library are separate bundles.
  test.for(logins)('reaches $model with $name, from the command and the library', async ({ model, serve }) => {
    const box = sandbox();
    const { env, expected, requests } = await serve(box);
    const library = `import { run } from 'truerun';
      const { text, error } = await run({ message: 'Go', model: '${model}', maxRetries: 0 }).result;
      console.log(error?.message ?? text);`;
    const command = [truerun, 'run', '--no-stdin', '--max-retries=0', '-m', model, 'Go'];
    expect(await node(box, command, env)).toBe('Done.\n');
    expect(await node(alone, ['--input-type=module', '-e', library], { ...box.env, ...env })).toBe('Done.\n');
    expect(requests.map(({ headers }) => JSON.stringify(headers))).toEqual(
      Array(2).fill(expect.stringContaining(expected)),
    );
  });

  test('exports all three signals over gRPC', async () => {
    const { bodies, env } = await grpcCollector();
    const stdout = await node(sandbox(), [truerun, 'run', '--no-stdin', '--format=json', '-m', 'script/ok', 'Go'], env);
    expect(Object.keys(bodies).toSorted()).toEqual(['logs', 'metrics', 'trace']);
    expect(bodies.trace).toContain(checked(parseEvents(stdout), 0).result.spanID);
  });

  test('passes a run from a server to a worker through Valkey', async () => {
    const valkey = await startValkey();
    onTestFinished(() => valkey.stop());
    const box = sandbox();
    async function start(...args: string[]) {
      const env = { ...box.env, TRUERUN_TOKEN: token };
      const child = spawn(truerun, [...args, '--queue', valkey.url, '-m', 'script/ok'], { cwd: box.dir, env });
      onTestFinished(() => void child.kill('SIGKILL'));
      return String(await once(createInterface({ input: child.stderr }), 'line'));
    }
    const greeting = await start('serve', '--port', '0');
    expect(await start('worker')).toContain('Taking runs');
    const client = clientOf(/http:\S+/.exec(greeting)![0]);
    expect((await client.run({})).result.terminalReason).toBe('completed');
    expect(await (await client.api('/')).text()).toContain('<html');
  });

  describe('in an application with packages of its own', () => {
    const app = sandbox(
      { 'package.json': '{"type": "module"}', 'typed.ts': TYPED_PROGRAM, 'traced.js': TRACED_PROGRAM },
      afterAll,
    );
    const tracing = ['@opentelemetry/api@1.9.0', '@opentelemetry/sdk-trace-node@2.0.0'];
    const typed = pinned('zod', 'ai', '@ai-sdk/anthropic', '@types/json-schema', '@types/node');
    beforeAll(() => npm(app.dir, 'install', tarball, ...typed, ...tracing));

    test("the manual's examples compile and run", () => useLibrary(app));

    test.for([
      { skipLibCheck: true },
      { skipLibCheck: false },
      { module: 'preserve', moduleResolution: 'bundler', noUncheckedIndexedAccess: true },
    ])('its own zod schema, tool and model fit our types under %j', async (options) => {
      await compile(app, ['typed.ts'], options);
      const model = await serveModel('anthropic', [{ calls: [{ name: 'ticket', input: { id: 12 } }] }, { text: 'Hi' }]);
      expect(await node(app, ['typed.js'], model.env)).toBe('completed 0 20 1 whole,whole\n');
      expect(model.requests[1]!.raw).toContain('Ticket 12');
    });

    test("a run's spans join its active trace and reach its exporter", async () => {
      const { outer, result, exported } = JSON.parse(await node(app, ['traced.js']));
      expect(result.span.parentSpanID).toBe(outer);
      expect(exported).toEqual([expect.any(String), expect.any(String), result.spanID]);
    });
  });
});

test('a git URL works as a dependency, whose types need no package but those of Node', async () => {
  const box = sandbox({ 'package.json': '{"type": "module"}' });
  await npm(box.dir, 'install', `git+file://${checkout}`, ...pinned('zod', '@types/node'));
  await useLibrary(box);
  await useCommand(box, join(box.dir, 'node_modules/.bin/truerun'));
});

test('a git URL installs the command, and without --install-links says so rather than leave a dead link', async () => {
  const box = sandbox();
  const install = ['install', '--global', '--prefix', join(box.root, 'global'), `git+file://${checkout}`];
  await expect(npm(box.dir, ...install)).rejects.toThrow('Add --install-links');
  await npm(box.dir, ...install, '--install-links');
  await useCommand(box, join(box.root, 'global/bin/truerun'));
});
