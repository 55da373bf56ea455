// `npm run bench:page` opens the page of a long run in Chromium, and times what a reader does there.
import { statSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Browser } from 'playwright-core';
import { formatCount } from '../../src/util/text.ts';
import { launchBrowser } from '../live/browser.ts';
import type { Turns } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { read } from '../support/turns.ts';
import { median, printTable } from './measure.ts';
import { stream } from './wide/inputs.ts';
import { MODEL, node, program, withModel } from './wide/rig.ts';

const SIZES = [10_000, 100_000];
const RUNS = 5;
const TURNS = 200;

async function writePage(box: Sandbox, spans: number): Promise<string> {
  for (let at = 0; at < TURNS; at++) box.write(`${at}.txt`, `The text of file <${at}>.\n`);
  const turns: Turns = (_, index) => (index < TURNS ? read(`${index}.txt`) : { text: 'all-done' });
  const run = () =>
    node(box, [program, 'run', '--format', 'json', '--max-turns', '999', '-m', MODEL, 'Read'], 'all-done');
  stream(join(box.dir, 'run.ndjson'), (await withModel(box, turns, run)).stdout, spans);
  await node(box, [program, 'trace', 'run.ndjson', '--html', 'run.html'], 'The run completed.');
  return join(box.dir, 'run.html');
}

/** These run in the page, as text, since tsx adds helpers to functions that a page lacks. Each wait ends after a paint. */
const WAITS = `
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const until = async (selector, text = '') => {
    while (!document.querySelector(selector)?.textContent.includes(text)) await frame();
    await frame();
  };`;
const OPEN = `(async () => {${WAITS}
  await until('.row');
  return performance.now();
})()`;
const READ = `(async () => {${WAITS}
  const time = async (act, ...awaited) => {
    const start = performance.now();
    act();
    await until(...awaited);
    return performance.now() - start;
  };
  const press = (name) => () => [...document.querySelectorAll('button')].find((each) => each.textContent === name).click();
  const waterfall = await time(press('Waterfall'), '.waterfall .row');
  const scroller = document.querySelector('.scroller');
  const frames = [];
  for (let count = 0; count < 200; count++) frames.push(await time(() => scroller.scrollBy(0, 100), '.row'));
  const slowest = await time(press('Slowest'), '.selected .details');
  const field = Object.assign(document.querySelector('[type=search]'), { value: 'file <150>' });
  const search = await time(() => field.dispatchEvent(new Event('input')), '.snippet', '<150>');
  return [waterfall, frames.sort((a, b) => a - b)[189], slowest, search];
})()`;

async function timeReader(browser: Browser, path: string): Promise<number[]> {
  const page = await browser.newPage();
  await page.goto(pathToFileURL(path).href);
  const open = await page.evaluate<number>(OPEN);
  const devTools = await page.context().newCDPSession(page);
  await devTools.send('Performance.enable');
  const { metrics } = await devTools.send('Performance.getMetrics');
  const cpuMs = 1000 * metrics.find(({ name }) => name === 'ProcessTime')!.value;
  const times = [open, cpuMs, ...(await page.evaluate<number[]>(READ))];
  await page.close();
  return times;
}

const browser = await launchBrowser();
const table: string[][] = [];
for (const spans of SIZES) {
  let remove!: () => void;
  const box = sandbox({}, (cleanUp) => (remove = cleanUp as () => void));
  try {
    const path = await writePage(box, spans);
    const runs: number[][] = [];
    while (runs.length < RUNS) runs.push(await timeReader(browser, path));
    const medians = runs[0]!.map((_, at) => median(runs.map((times) => times[at]!)));
    table.push([spans, statSync(path).size / 1e6, ...medians].map((figure) => formatCount(Math.round(figure))));
  } finally {
    remove();
  }
}
console.log(`Chromium ${browser.version()}; ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
await browser.close();
printTable([
  [
    'spans',
    'file, MB',
    'open, ms',
    "open, renderer's CPU",
    'to the waterfall',
    'scroll frame, p95',
    'to the slowest',
    'search',
  ],
  ...table,
]);
