import assert from 'node:assert/strict';
import { once } from 'node:events';
import { utimesSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { formatCount } from '../../../src/util/text.ts';
import type { Turn, Turns } from '../../support/model-server.ts';
import type { Sandbox } from '../../support/sandbox.ts';
import { bash, call, config, resultsIn, task, together } from '../../support/turns.ts';
import { copies, log, MARK, repository, SENTENCES, session, stream, times, tree } from './inputs.ts';
import {
  answer,
  type Group,
  LAST_WORD,
  type Measure,
  play,
  promptOverAcp,
  reading,
  run,
  smallFiles,
  tool,
  truerun,
  turnsThrough,
} from './jobs.ts';
import { acp, overHttp, pathOf, withModel } from './rig.ts';

const deltas = (count: number): Turns => [{ text: [...times(count - 1).map(() => 'word '), LAST_WORD] }];

const editRepository = (box: Sandbox, ...flags: string[]) =>
  tool(box, bash('echo more >> src/0/0.ts; echo edited'), 'edited', '--allow', 'bash', ...flags);

/** Continues the workspace's session, all of which must reach the model. */
function resume(box: Sandbox, messages: number) {
  const turns: Turns = ({ raw }) => (assert.equal(raw.split(SENTENCES).length - 1, messages), answer);
  return play(box, turns, '-c');
}

async function replayOverAcp(box: Sandbox, messages: number) {
  const { call: ask, end } = await acp(box, 2);
  await ask('session/resume', { sessionId: box.read('id'), cwd: box.dir, replayFrom: { type: 'start' } });
  const sample = await end();
  assert(sample.updates >= messages, `Only ${sample.updates} updates came.`);
  return sample;
}

async function exportTo(box: Sandbox, spans: number) {
  let received = 0;
  const collector = createServer((request, response) => {
    void text(request).then((body) => {
      received += body.split('"spanId"').length - 1;
      response.setHeader('content-type', 'application/json').end('{}');
    });
  });
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  const OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${(collector.address() as AddressInfo).port}`;
  const env = { ...box.env, OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const sample = await truerun({ ...box, env }, ['export', 'run.ndjson'], 'Sent').finally(() => collector.close());
  assert.equal(received, spans);
  return sample;
}

export const groups: Group[] = [
  {
    sizes: [1],
    unit: '',
    rows: {
      '`--help`': (box) => truerun(box, ['--help'], 'Usage: truerun'),
      'ACP `initialize`': async (box) => (await acp(box, 2)).end(),
      ...Object.fromEntries(
        Object.entries(turnsThrough).map(([name, job]): [string, Measure] => [
          `one turn, ${name}`,
          (box) => withModel(box, [answer], () => job(box)),
        ]),
      ),
    },
  },
  // They share one loop, so only the command plays the long job.
  ...Object.entries(turnsThrough).map(([name, job]): Group => ({
    sizes: job === run ? [200, 2000] : [200],
    unit: 'turns',
    prepare: smallFiles,
    rows: { [`many turns, ${name}`]: (box, count) => reading(box, count, () => job(box)) },
  })),
  {
    sizes: [10_000, 100_000],
    unit: 'files',
    prepare: tree,
    rows: {
      '`grep`': (box) => tool(box, call('grep', { pattern: MARK }), `${MARK}.md:1:`),
      '`glob`': (box) => tool(box, call('glob', { pattern: '*.md' }), `${MARK}.md`),
    },
  },
  {
    sizes: [5000, 50_000],
    unit: 'files',
    prepare: repository,
    rows: {
      'one edit, without `--patch`': (box) => editRepository(box),
      'one edit, with `--patch`': async (box) => {
        const sample = await editRepository(box, '--patch', '../out.patch');
        assert.deepEqual(box.read('../out.patch').match(/(?<=^\+\+\+ b\/).*/gm), ['src/0/0.ts']);
        return sample;
      },
    },
  },
  {
    sizes: [100, 1000],
    unit: 'MB',
    prepare: (box, size) => log(box, 'big.log', size),
    rows: { '`read` the end of a log': (box) => tool(box, call('read', { filePath: 'big.log', offset: -100 }), MARK) },
  },
  {
    sizes: [1, 10],
    unit: 'MB',
    prepare: (box, size) => log(box, 'big.txt', size),
    rows: {
      async '`edit`'(box) {
        const before = box.read('big.txt');
        const edit = call('edit', { filePath: 'big.txt', oldString: MARK, newString: `${MARK}!` });
        const sample = await tool(box, edit, 'Edited', '--allow', 'edit');
        assert(box.read('big.txt') === before.replace(MARK, `${MARK}!`), 'The file is not as it should be.');
        return sample;
      },
    },
  },
  {
    sizes: [10, 100],
    unit: 'MB',
    prepare: (box, size) => log(box, 'big.log', size),
    rows: { 'shell output': (box) => tool(box, bash('cat big.log'), MARK, '--allow', 'bash') },
  },
  {
    sizes: [10_000, 100_000],
    unit: 'deltas',
    rows: {
      async '`--deltas`'(box, count) {
        const sample = await play(box, deltas(count), '--deltas');
        assert.equal(sample.stdout.split('"text_delta"').length - 1, count);
        return sample;
      },
      async 'deltas, ACP'(box, count) {
        const sample = await withModel(box, deltas(count), () => promptOverAcp(box));
        assert(sample.updates >= count, `Only ${sample.updates} updates came.`);
        return sample;
      },
    },
  },
  {
    sizes: [10, 100],
    unit: 'children',
    rows: {
      'parallel children'(box, count) {
        // No child is answered until all have asked, so they are in flight together for certain.
        const held: ((turn: Turn) => void)[] = [];
        return play(box, (request, index) => {
          if (index === 0) return together(...times(count).map((at) => task(`Part ${at}`)));
          if (index <= count)
            return new Promise((go) => held.push(go) === count && held.forEach((release) => release({ text: MARK })));
          assert.equal(resultsIn(request).filter((result) => result.includes(MARK)).length, count);
          return answer;
        });
      },
    },
  },
  {
    sizes: [1, 5],
    unit: 'servers',
    rows: {
      MCP(box, count) {
        const server = { type: 'local', command: [process.execPath, pathOf('../../support/mcp-server.mjs')] };
        const names = times(count).map((at) => `server${at}`);
        Object.assign(box.env, config({ mcp: Object.fromEntries(names.map((name) => [name, server])) }));
        const calls = together(...names.map((name) => call(`${name}_do`, { size: 20 })));
        return tool(box, calls, 'x'.repeat(20), ...names.flatMap((name) => ['--allow', `${name}_do`]));
      },
    },
  },
  {
    sizes: [2000, 20_000],
    unit: 'messages',
    prepare: (box, size) => box.write('id', session(box, size)),
    rows: { 'resume a session': resume, 'ACP replay': replayOverAcp },
  },
  {
    sizes: [1000, 10_000],
    unit: 'sessions',
    prepare(box, size) {
      box.write('id', session(box, 2));
      for (let stored = 1; stored < size; stored++) session(box, 2, box.home);
    },
    rows: {
      async '`sessions`'(box, count) {
        const sample = await truerun(box, ['sessions'], 'A title');
        assert.equal(sample.stdout.trim().split('\n').length, count);
        return sample;
      },
      '`-c` among sessions'(box) {
        // The one to continue is the oldest, which is the worst case.
        utimesSync(join(box.home, `.local/share/truerun/sessions/${box.read('id')}.jsonl`), 1, 1);
        return resume(box, 2);
      },
    },
  },
  {
    sizes: [10_000, 100_000],
    unit: 'spans',
    async prepare(box, size) {
      smallFiles(box, 200);
      stream(join(box.dir, 'run.ndjson'), (await reading(box, 200, () => run(box))).stdout, size);
    },
    rows: {
      '`verify`': (box) => truerun(box, ['verify', 'run.ndjson'], 'The run completed.'),
      '`trace`': (box, spans) => truerun(box, ['trace', 'run.ndjson'], `${formatCount(spans)} spans`),
      async '`trace --html`'(box) {
        const sample = await truerun(box, ['trace', '--html', 'run.html', 'run.ndjson'], 'The run completed.');
        assert(box.read('run.html').includes('0.txt'), 'The page does not show the calls.');
        return sample;
      },
      '`export`': exportTo,
    },
  },
  {
    sizes: [100, 1000],
    unit: 'streams of 20 turns',
    async prepare(box, size) {
      for (const at of times(20)) box.write(`${at}.txt`, `<${at}>\n${`${SENTENCES}\n`.repeat(10)}`);
      copies(box, 'runs', (await reading(box, 20, () => run(box))).stdout, size);
    },
    rows: {
      '`report`': (box, count) =>
        truerun(box, ['report', 'runs', '--format', 'json', '--html', 'report.html'], `"completed":${count},`),
    },
  },
  {
    sizes: [100, 1000],
    unit: 'readers',
    prepare: (box) => smallFiles(box, 10),
    rows: { 'ten turns, HTTP': (box, readers) => reading(box, 10, () => overHttp(box, readers, LAST_WORD)) },
  },
];
