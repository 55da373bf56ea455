// Times `npm install -g` with an empty cache, for our tarball and for each peer. The peers are installed and never run.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { agentPackage } from '../live/tools.ts';
import { npmEnv } from '../support/npm.ts';
import { timedPeers } from './agents.ts';
import { measure, median, printTable } from './measure.ts';

const RUNS = 3;
const TARGET_SHARE = 0.5;
const TARGET_MB = 40;

async function install(source: string, folder: string) {
  const [prefix, cache] = [join(folder, 'prefix'), join(folder, 'cache')];
  const flags = ['--global', '--ignore-scripts', '--no-audit', '--no-fund', '--prefix', prefix, '--cache', cache];
  const { ms, code, stderr } = await measure(['npm', 'install', ...flags, source], { cwd: folder, env: npmEnv });
  if (code !== 0) throw new Error(`npm could not install ${source}:\n${stderr}`);
  const mb = Number.parseInt(execFileSync('du', ['-sk', prefix], { encoding: 'utf8' })) / 1024;
  for (const path of [prefix, cache]) rmSync(path, { recursive: true });
  return { seconds: ms / 1000, mb };
}

export async function installTable(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'truerun-bench-'));
  try {
    const checkout = fileURLToPath(new URL('../..', import.meta.url));
    const pack = ['pack', '--silent', '--pack-destination', folder];
    const tarball = execFileSync('npm', pack, { cwd: checkout, env: npmEnv, encoding: 'utf8' }).trim();
    const sources = [join(folder, tarball), ...timedPeers.map(agentPackage)];
    const samples = sources.map(() => [] as { seconds: number; mb: number }[]);
    // They take turns. The first round only warms up whatever lies between here and the registry.
    for (let round = 0; round <= RUNS; round++) {
      for (const [index, source] of sources.entries()) samples[index]!.push(await install(source, folder));
    }
    const medians = (unit: 'seconds' | 'mb') => samples.map((all) => median(all.slice(1).map((one) => one[unit])));
    const [seconds, sizes] = [medians('seconds'), medians('mb')];
    const share = ([ours, ...peers]: number[]) => ours! / Math.min(...peers);
    const verdict = (figures: number[], isMiss: boolean) => `${share(figures).toFixed(2)}${isMiss ? ' (miss)' : ''}`;
    printTable([
      ['workload', 'truerun', ...timedPeers, 'ours / best peer', 'target'],
      [
        'install, s',
        ...seconds.map((figure) => figure.toFixed(1)),
        verdict(seconds, share(seconds) > TARGET_SHARE),
        TARGET_SHARE,
      ],
      ['size on disk, MB', ...sizes.map(Math.round), verdict(sizes, sizes[0]! > TARGET_MB), `${TARGET_MB} MB`],
    ]);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
