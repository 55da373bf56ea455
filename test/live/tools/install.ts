import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { modelFiles, writeGguf } from './gguf.ts';

// This module holds Jaeger 2.12.0, which is built on this collector. docker-compose.yml pins the same two.
const jaegerVersion = 'v1.75.0';
const collectorVersion = 'v0.139.0';
const modelName = 'HuggingFaceTB/SmolLM2-135M-Instruct';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'truerun-test');

async function run(command: string, args: string[], cwd: string, env?: Record<string, string>): Promise<void> {
  try {
    await promisify(execFile)(command, args, { cwd, env: { ...process.env, ...env }, maxBuffer: Infinity });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    throw new Error(`The live tests need ${command} on PATH.`, { cause: error });
  }
}

/** Takes a lock between processes. One that a dead process left behind is taken over. */
async function lock(path: string): Promise<void> {
  for (;;) {
    try {
      return await writeFile(path, String(process.pid), { flag: 'wx' });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
    try {
      process.kill(Number(await readFile(path, 'utf8')), 0);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ESRCH') await rm(path, { force: true });
    }
    await sleep(250);
  }
}

/** Fills a cache folder once. A marker says that it is whole, because a conda environment cannot be renamed. */
export async function cached(name: string, fill: (dir: string) => Promise<void>): Promise<string> {
  const dir = join(cache, name.replaceAll(/[^\w.]+/g, '-'));
  const marker = join(dir, '.complete');
  if (existsSync(marker)) return dir;
  await mkdir(cache, { recursive: true });
  await lock(`${dir}.lock`);
  try {
    if (existsSync(marker)) return dir;
    await rm(dir, { recursive: true, force: true });
    await mkdir(dir);
    await fill(dir);
    await writeFile(marker, '');
    return dir;
  } finally {
    await rm(`${dir}.lock`, { force: true });
  }
}

/** Installs a conda-forge package, such as `actionlint` or `nodejs=24`, and returns its bin folder. */
export async function conda(spec: string): Promise<string> {
  const dir = await cached(`conda-${spec}`, (folder) => {
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    return run('micromamba', ['create', '--yes', '--quiet', '--prefix', join(folder, 'env'), ...channel, spec], folder);
  });
  return join(dir, 'env', 'bin');
}

/**
 * Installs an npm package, such as `acpx@0.19.1`, and returns its bin folder. No install script runs but `script`,
 * which is a path in node_modules.
 */
export async function npm(spec: string, script?: string): Promise<string> {
  const dir = await cached(`npm-${spec}`, async (folder) => {
    await run('npm', ['install', '--ignore-scripts', '--prefix', folder, spec], folder);
    if (script) await run(process.execPath, [join(folder, 'node_modules', script)], folder);
  });
  return join(dir, 'node_modules', '.bin');
}

/** Installs what this folder's `NAME-requirements.txt` pins in a venv of its own, and returns its bin folder. */
export async function pip(name: string): Promise<string> {
  const requirements = join(import.meta.dirname, `${name}-requirements.txt`);
  const digest = createHash('sha256')
    .update(await readFile(requirements))
    .digest('hex');
  const dir = await cached(`pip-${name}-${digest.slice(0, 8)}`, async (folder) => {
    await run('python3', ['-m', 'venv', 'env'], folder);
    // The file lists every dependency, so nothing is left to resolve.
    const flags = ['--quiet', '--no-deps', '--no-compile', '--no-cache-dir'];
    await run(join(folder, 'env/bin/pip'), ['install', ...flags, '-r', requirements], folder);
  });
  return join(dir, 'env', 'bin');
}

export const llamaCpp = () => conda('llama.cpp=9222=cpu*');

// These binaries handle a few spans, so compile time matters more than their speed. Every build uses the same flags,
// which lets Go share compiled packages between them.
const quickBuild = ['-trimpath', '-buildvcs=false', '-gcflags=all=-N -l -dwarf=false', '-ldflags=-s -w'];
const go = (dir: string, ...args: string[]) => run('go', args, dir, { CGO_ENABLED: '0', GOWORK: 'off' });
const jaegerPackage = 'github.com/jaegertracing/jaeger/cmd/jaeger';

const jaegerModule = () =>
  cached(`jaeger-${jaegerVersion}`, async (dir) => {
    await go(dir, 'mod', 'init', 'truerun-test');
    await go(dir, 'get', '-tool', `${jaegerPackage}@${jaegerVersion}`);
    await go(dir, 'build', ...quickBuild, '-o', 'jaeger', jaegerPackage);
  });

/** Builds Jaeger v2 and returns the binary. A module build has the query API, but not the web page. */
export const jaeger = async () => join(await jaegerModule(), 'jaeger');

/** Builds a collector with only the components that otel-collector/config.yaml uses, and returns the binary. */
export async function collector(): Promise<string> {
  const dir = await cached(`collector-${collectorVersion}`, async (folder) => {
    const modules = (...names: string[]) =>
      names.map((name) => ({ gomod: `go.opentelemetry.io/collector/${name} ${collectorVersion}` }));
    const manifest = {
      dist: { name: 'otelcol', output_path: folder },
      receivers: modules('receiver/otlpreceiver'),
      processors: modules('processor/memorylimiterprocessor', 'processor/batchprocessor'),
      exporters: modules('exporter/otlpexporter', 'exporter/debugexporter'),
    };
    await writeFile(join(folder, 'manifest.yaml'), JSON.stringify(manifest));
    const builder = `go.opentelemetry.io/collector/cmd/builder@${collectorVersion}`;
    await go(
      folder,
      'run',
      ...quickBuild,
      builder,
      '--config=manifest.yaml',
      '--skip-get-modules',
      '--skip-compilation',
    );
    // Jaeger contains all these components. With its versions of every dependency, little is left to do but link.
    const shared = await jaegerModule();
    for (const file of ['go.mod', 'go.sum']) await writeFile(join(folder, file), await readFile(join(shared, file)));
    await go(folder, 'build', ...quickBuild, '-mod=mod', '-o', 'otelcol', '.');
  });
  return join(dir, 'otelcol');
}

/** Downloads a small chat model from its makers, converts it, and returns the GGUF file. */
export async function chatModel(): Promise<string> {
  const dir = await cached(modelName, async (folder) => {
    const source = join(folder, 'source');
    await mkdir(source);
    for (const file of modelFiles) {
      const url = `${process.env.HF_ENDPOINT ?? 'https://huggingface.co'}/${modelName}/resolve/main/${file}`;
      const response = await fetch(url);
      if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}.`);
      await pipeline(response.body, createWriteStream(join(source, file)));
    }
    const exact = join(source, 'bf16.gguf');
    await writeGguf(source, exact);
    // Most processors have no fast path for bfloat16.
    await run(join(await llamaCpp(), 'llama-quantize'), [exact, 'model.gguf', 'Q8_0'], folder);
    await rm(source, { recursive: true });
  });
  return join(dir, 'model.gguf');
}
