// `npm run bench [PATTERN]` runs truerun and each installed peer in turn. PATTERN picks rows by name, or `truth`.
import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus, networkInterfaces } from 'node:os';
import { installed, installedPeers, peerNames, truerun } from './agents.ts';
import { speedTable } from './speed.ts';
import { truthTable } from './truth.ts';

// Peers call their makers, so they run only where loopback is the only network.
if (peerNames.some(installed) && Object.keys(networkInterfaces()).some((name) => name !== 'lo')) {
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const isolate = [
    ...(process.getuid?.() === 0 ? [] : ['-r']),
    '-n',
    'sh',
    '-c',
    'ip link set lo up && exec "$@"',
    'sh',
  ];
  const { status, error } = spawnSync('unshare', [...isolate, ...again], { stdio: 'inherit' });
  if (error) console.error('Peers need `unshare` to cut them off from the network. Take them off PATH to go without.');
  process.exit(status ?? 1);
}

const only = new RegExp(process.argv[2] ?? '');
const peers = installedPeers();
const agents = [...truerun, ...peers];
const versions = [truerun[0]!, ...peers].map(({ name, version, handicapMs }) => {
  return `${name.split(' ')[0]} ${version}${handicapMs ? ` (${handicapMs.toFixed(0)} ms taken off)` : ''}`;
});
console.log(
  `${versions.join(', ')}; Node ${process.version}; ${availableParallelism()} cores of ${cpus()[0]?.model}\n`,
);
await speedTable(agents, only);
if (only.test('truth')) await truthTable(agents);
