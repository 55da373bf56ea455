// The large inputs, made in a sandbox.
import { execFileSync } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { noUsage } from '../../../src/protocol/usage.ts';
import { SessionStore } from '../../../src/session/store.ts';
import type { Sandbox } from '../../support/sandbox.ts';

export const SENTENCES = 'A sentence of ordinary length. '.repeat(10);
export const MARK = 'the-needle';
export const times = (count: number) => Array.from({ length: count }, (_, at) => at);

/** A hundred files to a folder. The last of them all is MARK.md, and it alone holds MARK. */
export function tree(box: Sandbox, files: number): void {
  for (const at of times(files - 1)) box.write(`src/${Math.floor(at / 100)}/${at}.ts`, `// ${SENTENCES}\n`);
  box.write(`src/last/${MARK}.md`, `${MARK}\n`);
}

/** A `tree` that is committed. Git reads a file again if it is as new as the index, so the index is written later. */
export function repository(box: Sandbox, files: number): void {
  tree(box, files);
  box.write('.gitignore', 'node_modules/\n');
  const commit = 'git init -q; sleep 1; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm start';
  execFileSync('sh', ['-ec', commit], { cwd: box.dir, env: box.env });
}

/** Lines of 100 bytes, and then MARK. */
export function log(box: Sandbox, name: string, megabytes: number): void {
  const megabyte = Buffer.from(`${SENTENCES.slice(0, 99)}\n`.repeat(10_000));
  for (let written = 0; written < megabytes; written++) appendFileSync(join(box.dir, name), megabyte);
  appendFileSync(join(box.dir, name), `${MARK}\n`);
}

/** Gives the id of a new stored session. */
export function session(box: Sandbox, messages: number, dir = box.dir): string {
  const store = new SessionStore(join(box.home, '.local/share/truerun'));
  const made = store.create({ dir, draft: true });
  made.append({ type: 'settings', title: 'A title' });
  for (const at of times(messages)) {
    const message = { role: at % 2 ? 'assistant' : 'user', content: [{ type: 'text', text: SENTENCES }] } as never;
    made.append({ type: 'message', id: `msg_${at}`, message });
  }
  made.close();
  store.addRun(made, 0, { terminalReason: 'completed', usage: noUsage });
  return made.id;
}

/** Saves a real run's stream with its tool calls repeated under new ids, so that it has this many spans. */
export function stream(path: string, ndjson: string, spans: number): void {
  const events = ndjson
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const starts = events.filter(({ type }) => type === 'tool_start');
  let missing = spans - events.filter(({ terminalReason }) => terminalReason).length;
  const copies = Math.ceil(missing / starts.length);
  let [seq, sequenceNum] = [0, 0];
  const lineOf = (event: any) =>
    `${JSON.stringify({ ...event, seq: seq++, ...('sequenceNum' in event && { sequenceNum: sequenceNum++ }) })}\n`;
  writeFileSync(path, '');
  for (const event of events) {
    let lines = lineOf(event);
    const start = event.type === 'tool_use' && starts.find(({ spanID }) => spanID === event.spanID);
    for (let copy = 0; start && copy < copies && missing > 0; copy++) {
      const spanID = (missing--).toString(16).padStart(16, '0');
      lines += lineOf({ ...start, spanID }) + lineOf({ ...event, spanID });
    }
    appendFileSync(path, lines);
  }
}

/** Fills a folder with copies of a real run's stream, each under an id of its own. */
export function copies(box: Sandbox, folder: string, ndjson: string, count: number): void {
  const { invocationID } = JSON.parse(ndjson.slice(0, ndjson.indexOf('\n')));
  for (const at of times(count)) box.write(`${folder}/${at}.ndjson`, ndjson.replaceAll(invocationID, `inv_${at}`));
}
