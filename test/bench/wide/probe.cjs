// Loaded before the program. Unlike a watcher it costs no time, so one run gives every figure. Linux only.
const { readFileSync, writeFileSync } = require('node:fs');

process.on('exit', () => {
  const { user, system } = process.cpuUsage();
  // These two fields are the time of the children that were waited for, in ticks of 10 ms.
  const [childUser, childSystem] = readFileSync('/proc/self/stat', 'utf8').split(' ').slice(15, 17).map(Number);
  const cpuMs = (user + system) / 1000 + (childUser + childSystem) * 10;
  const mb = /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1] / 1024;
  writeFileSync(process.env.BENCH_USAGE, JSON.stringify({ cpuMs, mb }));
});
