// The bytecode cache may save time, but must never change what runs. Each test damages its own copy of the command.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { build } from 'rolldown';
import { expect, onTestFinished, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, program } from '../support/truerun.ts';

/** Root can write to any folder. It becomes nobody only once Node runs, since Node may be in root's home. */
const DROP_ROOT = 'if (process.getuid() === 0) process.setuid(65534);';
/** V8 refuses a cache that was made with another value of this flag. Node 24 overlooks the heap's size. */
const V8_FLAG = '--stack-trace-limit=77';

/** Reports whether V8 accepted bytecode at the first attempt to compile the main chunk. */
const SPY = `
const vm = require('node:vm');
let reported = false;
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    if (!reported) console.error(this.cachedDataRejected === false ? 'cached' : 'compiled');
    reported = true;
  }
};`;

interface Launch {
  nodeOptions?: string;
  nodeArgs?: string[];
  coverage?: string;
}

/** A copy of the command that has done one run, and so has a cache. */
async function copyCommand() {
  const box = sandbox({ 'spy.cjs': SPY, 'drop-root.cjs': DROP_ROOT });
  const command = join(box.root, 'dist/truerun.cjs');
  const folder = join(box.root, 'dist/cli');
  fs.cpSync(join(dirname(program), 'cli'), folder, { recursive: true, filter: (path) => !path.includes('.bytecode') });
  fs.copyFileSync(program, command);
  const listMainCaches = () => fs.readdirSync(folder).filter((name) => name.startsWith('main.cjs.'));

  /** Runs one turn, which must complete with a whole stream. */
  async function run({ nodeOptions, nodeArgs = [], coverage }: Launch = {}) {
    const args = [...nodeArgs, command, 'run', '--format', 'json', '--no-save', '-m', 'script/ok', 'Do the task'];
    const env = { ...box.env, NODE_OPTIONS: nodeOptions, NODE_V8_COVERAGE: coverage };
    const child = spawn(process.execPath, args, { cwd: box.dir, env, stdio: ['ignore', 'pipe', 'pipe'] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const [stdout, stderr, exit] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    expect(exit, stderr).toEqual([0, null]);
    expect(checked(parseEvents(stdout), 0).result.terminalReason).toBe('completed');
    return { stderr };
  }

  async function expectCacheUsed(flags = '') {
    expect((await run({ nodeOptions: `${flags} --require ./spy.cjs` })).stderr).toBe('cached\n');
  }

  await run();
  const cache = join(folder, listMainCaches()[0]!);
  return { box, command, folder, cache, listMainCaches, run, expectCacheUsed };
}

function flipByte(path: string, position: number) {
  const bytes = fs.readFileSync(path);
  bytes[position % bytes.length]! ^= 0xff;
  fs.writeFileSync(path, bytes);
}

function overwriteMiddle(path: string) {
  fs.writeFileSync(path, fs.readFileSync(path).fill(0xab, 1000, 200_000));
}

const positions = [0, 12, ...fc.sample(fc.noBias(fc.nat(2 ** 24)), { seed: 1, numRuns: 4 })];

test.each(positions)('a cache with a flipped byte is replaced (position %i)', async (position) => {
  const { cache, run, expectCacheUsed } = await copyCommand();
  flipByte(cache, position);
  const damaged = fs.readFileSync(cache);
  await run();
  expect(fs.readFileSync(cache).equals(damaged)).toBe(false);
  await expectCacheUsed();
});

test.each<[string, (path: string) => void]>([
  ['a truncated cache', (path) => fs.truncateSync(path, 100_000)],
  ['an empty cache', (path) => fs.truncateSync(path, 0)],
  ['a cache with an overwritten block', overwriteMiddle],
  [
    "an empty folder in the cache's place",
    (path) => {
      fs.rmSync(path);
      fs.mkdirSync(path);
    },
  ],
])('%s is replaced', async (_name, damage) => {
  const { cache, run, expectCacheUsed } = await copyCommand();
  damage(cache);
  await run();
  await expectCacheUsed();
});

test("a folder with files in the cache's place is left alone", async () => {
  const { cache, listMainCaches, run } = await copyCommand();
  fs.rmSync(cache);
  fs.mkdirSync(join(cache, 'kept'), { recursive: true });
  await run();
  expect(fs.readdirSync(cache)).toEqual(['kept']);
  expect(listMainCaches()).toHaveLength(1);
});

test('in a read-only folder, a damaged cache is passed over', async () => {
  const { box, folder, cache, run } = await copyCommand();
  overwriteMiddle(cache);
  const damaged = fs.readFileSync(cache);
  fs.chmodSync(box.root, 0o755);
  fs.chmodSync(folder, 0o555);
  try {
    await run({ nodeArgs: ['--require', './drop-root.cjs'] });
  } finally {
    fs.chmodSync(folder, 0o755);
  }
  expect(fs.readFileSync(cache).equals(damaged)).toBe(true);
});

test.each([
  ['missing', fs.rmSync],
  ['damaged', overwriteMiddle],
])('concurrent runs that find the cache %s leave one good cache', async (_name, damage) => {
  const { cache, listMainCaches, run, expectCacheUsed } = await copyCommand();
  damage(cache);
  await Promise.all([run(), run(), run(), run()]);
  expect(listMainCaches()).toHaveLength(1);
  await expectCacheUsed();
});

test('after a change to the bundle that keeps its length, the new code runs', async () => {
  const { folder, run } = await copyCommand();
  const main = join(folder, 'main.cjs');
  const source = fs.readFileSync(main, 'utf8');
  // Both versions of the file have the same length, and differ in one word that they print.
  const printing = (word: string) => source.replace('{', `{console.error('${word}');`);
  fs.writeFileSync(main, printing('old'));
  for (const name of fs.readdirSync(folder)) if (name.startsWith('main.cjs.')) fs.rmSync(join(folder, name));
  expect((await run()).stderr).toBe('old\n');
  fs.writeFileSync(main, printing('new'));
  expect((await run()).stderr).toBe('new\n');
  expect((await run({ nodeOptions: '--require ./spy.cjs' })).stderr).toBe('cached\nnew\n');
});

test.each([
  ['in NODE_OPTIONS', { nodeOptions: V8_FLAG }],
  ['on the command line', { nodeArgs: [V8_FLAG] }],
])('a first run with V8 flags %s gets a cache of its own', async (_name, flags) => {
  const { cache, run, expectCacheUsed } = await copyCommand();
  fs.rmSync(cache);
  await run(flags);
  expect(fs.existsSync(cache)).toBe(false);
  await run();
  await expectCacheUsed();
  await expectCacheUsed(V8_FLAG);
});

test('a run with V8 flags leaves the ordinary cache as it is', async () => {
  const { cache, run, expectCacheUsed } = await copyCommand();
  const before = fs.readFileSync(cache);
  await run({ nodeOptions: V8_FLAG });
  expect(fs.readFileSync(cache).equals(before)).toBe(true);
  await expectCacheUsed(V8_FLAG);
});

test('a server, which changes a flag of V8 as it runs, leaves a cache that V8 accepts', async () => {
  const { box, command, cache, expectCacheUsed } = await copyCommand();
  const before = fs.readFileSync(cache);
  const server = spawn(process.execPath, [command, 'serve', '--port', '0'], { cwd: box.dir, env: box.env });
  onTestFinished(() => void server.kill('SIGKILL'));
  let stderr = '';
  server.stderr.on('data', (more) => (stderr += more));
  await expect.poll(() => stderr).toContain(' for runs in ');
  server.kill('SIGTERM');
  expect(await once(server, 'close')).toEqual([0, null]);
  expect(fs.readFileSync(cache).equals(before)).toBe(false);
  await expectCacheUsed();
});

test('a run that measures coverage does not write the ordinary cache', async () => {
  const { box, cache, run } = await copyCommand();
  fs.rmSync(cache);
  await run({ coverage: join(box.root, 'coverage') });
  expect(fs.existsSync(cache)).toBe(false);
});

test('an undamaged cache that V8 refuses is replaced', async () => {
  const { folder, cache, listMainCaches, run, expectCacheUsed } = await copyCommand();
  const { size } = fs.statSync(cache);
  fs.rmSync(cache);
  await run({ nodeOptions: V8_FLAG });
  fs.renameSync(join(folder, listMainCaches()[0]!), cache);
  await run();
  await expectCacheUsed();
  expect(fs.statSync(cache).size).toBeGreaterThan(size * 0.9);
});

test('a cache that --version made grows with the first run', async () => {
  const { box, command, folder, cache, run } = await copyCommand();
  const afterRun = fs.statSync(cache).size;
  for (const name of fs.readdirSync(folder)) if (name.endsWith('.bytecode')) fs.rmSync(join(folder, name));
  execFileSync(process.execPath, [command, '--version'], { env: box.env });
  expect(fs.statSync(cache).size).toBeLessThan(afterRun * 0.8);
  await run();
  expect(fs.statSync(cache).size).toBeGreaterThan(afterRun * 0.95);
});

test('a long run adds the functions that it called', async () => {
  const { box, command, cache, listMainCaches, folder, run } = await copyCommand();
  fs.rmSync(cache);
  execFileSync(process.execPath, [command, '--version'], { env: box.env });
  fs.writeFileSync(join(box.dir, 'long.cjs'), 'process.uptime = () => 60;');
  await run({ nodeOptions: '--require ./long.cjs' });
  const grown = join(
    folder,
    listMainCaches().find((name) => name.includes('-flags-'))!,
  );
  expect(fs.statSync(grown).size).toBeGreaterThan(fs.statSync(cache).size * 1.2);
});

test('a precompiled cache holds more than a run calls, and runs keep it', async () => {
  const { box, folder, cache, run, expectCacheUsed } = await copyCommand();
  const afterRun = fs.statSync(cache).size;
  fs.rmSync(cache);
  // The test runner's own process has flags, so its cache would not be the ordinary one.
  await build({
    input: 'src/frontends/cli/bytecode.ts',
    platform: 'node',
    output: { file: join(box.dir, 'bytecode.cjs'), format: 'cjs' },
  });
  fs.writeFileSync(join(box.dir, 'precompile.cjs'), `require('./bytecode.cjs').precompileChunk(process.argv[2]);`);
  execFileSync(process.execPath, ['precompile.cjs', join(folder, 'main.cjs')], { cwd: box.dir, env: box.env });
  const precompiled = fs.readFileSync(cache);
  expect(precompiled.length).toBeGreaterThan(afterRun * 1.3);
  await run();
  await expectCacheUsed();
  expect(fs.readFileSync(cache).equals(precompiled)).toBe(true);
});
