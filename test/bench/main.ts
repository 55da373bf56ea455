// `npm run bench [PATTERN]` runs truerun and each installed peer in turn. PATTERN picks rows by name, `install` or `truth`.
// `npm run bench wrap` installs the five agents that wrap knows, and judges each one alone and wrapped.
import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { delimiter } from 'node:path';
import { agentNames, installAgent } from '../live/tools.ts';
import { hasOnlyLoopback, unshareArguments } from '../support/loopback-only.ts';
import { installed, installedPeers, timedPeers, truerun, wrap } from './agents.ts';
import { installTable } from './install.ts';
import { speedTable } from './speed.ts';
import { truthTable } from './truth.ts';

// This needs the registry, so it comes before the network is cut off.
if (/^(install)?$/.test(process.argv[2] ?? '') && !hasOnlyLoopback()) await installTable();
if (process.argv[2] === 'install') process.exit(0);

const isWrapTable = process.argv[2] === 'wrap';
const peerNames = isWrapTable ? agentNames.filter((name) => name.match(process.argv[3] ?? '')) : timedPeers;
if (isWrapTable) {
  for (const name of peerNames) process.env.PATH = (await installAgent(name)) + delimiter + process.env.PATH;
}

if (peerNames.some(installed) && !hasOnlyLoopback()) {
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { status, error } = spawnSync('unshare', unshareArguments(again), { stdio: 'inherit' });
  if (error) console.error('Peers need `unshare` to cut them off from the network. Take them off PATH to go without.');
  process.exit(status ?? 1);
}

const only = new RegExp(process.argv[2] ?? '');
const peers = installedPeers(peerNames);
const agents = [...truerun, ...peers];
const versions = [truerun[0]!, ...peers].map(({ name, version, handicapMs }) => {
  return `${name.split(' ')[0]} ${version}${handicapMs ? ` (${handicapMs.toFixed(0)} ms taken off)` : ''}`;
});
console.log(
  `${versions.join(', ')}; Node ${process.version}; ${availableParallelism()} cores of ${cpus()[0]?.model}\n`,
);
if (isWrapTable) await truthTable(peers.flatMap((peer) => [peer, wrap(peer)]));
else await speedTable(agents, only);
if (only.test('truth')) await truthTable(agents);
