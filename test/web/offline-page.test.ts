import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { summarizeTrace } from '../../src/trace/summary.ts';
import { diffEdit, findEditedFiles, matchChanges, parsePatchFiles } from '../../src/web/run/changed-files.ts';
import { RunModel } from '../../src/web/run/model.ts';
import { renderOfflinePage } from '../../src/web/run/offline-page.tsx';
import { listConversationRows } from '../../src/web/run/rows.ts';
import { sandbox } from '../support/sandbox.ts';
import { truerun } from '../support/truerun.ts';
import { anyRun, attempt, fail, ndjson, record, session, tool } from '../trace/streams.ts';
import { loadPage } from './saved-page.ts';

function traceOf(events) {
  const model = new RunModel();
  model.add(events);
  return model.trace;
}

const pageOf = (trace) => [...renderOfflinePage(trace, undefined)].join('');
const withoutScripts = (html: string) => html.slice(html.indexOf('<body>'), html.indexOf('<script'));
const describeSpans = ({ spans }) =>
  spans.map(({ id, name, parent, reason, usage, content, children }) => {
    return [id, name, parent?.id, reason, usage, content, children.length];
  });

test('a page holds the same tree as the stream, whatever part of it is missing', async () => {
  const property = fc.asyncProperty(anyRun, fc.nat(), fc.nat(20), async (work, from, length) => {
    const events = await record(work);
    const trace = traceOf(events.toSpliced(from % events.length, length));
    const html = pageOf(trace);
    expect(describeSpans(loadPage(html))).toEqual(describeSpans(trace));
    expect(withoutScripts(html)).not.toMatch(/NaN|undefined|\[object|style=/);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a model that is read after each event ends like one that was given them all', async () => {
  const property = fc.asyncProperty(anyRun, async (work) => {
    const events = await record(work);
    const model = new RunModel();
    for (const event of events) {
      expect(summarizeTrace(model.trace, true).verdict).toBe('running');
      model.add([event]);
    }
    expect(describeSpans(model.trace)).toEqual(describeSpans(traceOf(events)));
    const { verdict, roots } = summarizeTrace(model.trace, true);
    expect(verdict).toBe(`${events.at(-1).terminalReason}, exit ${events.at(-1).exitCode}`);

    const listed = model.trace.spans.filter(({ kind }) => kind !== 'invocation' && kind !== 'session');
    const rows = listConversationRows(roots, new Set(listed), undefined).filter(({ note }) => !note);
    expect(rows.map(({ key }) => key)).toEqual(listed.map(({ id }) => id));
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a huge text keeps both of its ends, and a deep value is cut', async () => {
  const huge = `first${'x'.repeat(1e6)}last`;
  const events = await record(session(tool('bash', { command: 'yes' }, huge), attempt({ text: huge })));
  events[2].part.state.input.nested = JSON.parse(`${'['.repeat(1e5)}${']'.repeat(1e5)}`);
  const html = pageOf(traceOf(events));
  expect(html.length).toBeLessThan(1_500_000);
  expect(loadPage(html).spans[2].content.texts.Output).toMatch(/^firstx+\n\[800,009 characters left out\]\nx+last$/);
});

test('past the limit on all content, only failures keep more than an excerpt', async () => {
  const reads = Array.from({ length: 260 }, () => tool('read', {}, 'x'.repeat(200_000)));
  const { spans } = traceOf(
    await record(session(...reads, tool('bash', {}, '', fail('tool_error', 'y'.repeat(9000))))),
  );
  expect(spans.at(-2).content.texts.Output.length).toBeLessThan(2100);
  expect(spans.at(-1).content.texts.Error).toHaveLength(9000);
});

test.each([
  '*'.repeat(50_000) + 'a' + '*'.repeat(50_000),
  '> '.repeat(50_000),
  '['.repeat(100_000),
  '- '.repeat(50_000),
])('an answer of deeply nested Markdown still gives a page: %#', async (text) => {
  const events = await record(session(attempt()));
  events.at(-1).text = text;
  expect(withoutScripts(pageOf(traceOf(events)))).toContain('<h2>Answer</h2>');
});

test.each([
  ['Edit', { file_path: '/w/a.js', old_string: 'one', new_string: 'two' }, ['-one', '+two']],
  ['edit', { path: 'a.js', edits: [{ oldText: 'one', newText: 'two' }] }, ['-one', '+two']],
  ['write_file', { file_path: './a.js', content: 'two\n' }, ['+two']],
  [
    'apply_patch',
    '*** Begin Patch\n*** Update File: a.js\n@@\n same\n-one\n+two\n*** End Patch',
    [' same', '-one', '+two'],
  ],
])("a wrapped agent's %s call gives the diff of its file", async (name, input, lines) => {
  const refused = tool(name, input, '', fail('tool_error'));
  const { spans } = traceOf(await record(session(refused, tool(name, input))));
  const { files } = matchChanges([{ path: 'a.js', status: 'modified', added: 1, removed: 1 }], findEditedFiles(spans));
  expect(files[0].readHunks().flatMap((hunk) => hunk.lines)).toEqual(lines);
});

test('an edit that replaces thousands of lines is shown whole', () => {
  const numbered = (word) => Array.from({ length: 3000 }, (_, n) => `${word} ${n}\n`).join('');
  expect(diffEdit({ path: 'a', oldText: numbered('old'), newText: numbered('new') })[0].lines).toHaveLength(6000);
});

test('every kind of file in a patch from git is found by its path', () => {
  const box = sandbox({ 'gone.txt': 'old\n', 'run.sh': 'true\n', 'a/b c.txt': '-- one\r\n' });
  const sh = (script) => execFileSync('sh', ['-c', script], { cwd: box.dir, env: box.env, encoding: 'utf8' });
  sh('git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start');
  const added = { 'a/b c.txt': '++ two', 'é.txt': 'new\n', empty: '', 'logo.png': new Uint8Array([0, 1, 2]) };
  for (const [name, content] of Object.entries(added)) box.write(name, content);
  const files = parsePatchFiles(sh('rm gone.txt; chmod +x run.sh; git add -A; git diff --cached --binary'));
  const firstLines = files.map(({ path, readHunks }) => [path, readHunks()[0]?.lines[0] ?? null]);
  expect(Object.fromEntries(firstLines)).toEqual({
    'a/b c.txt': '--- one\r',
    empty: null,
    'gone.txt': '-old',
    'logo.png': null,
    'run.sh': null,
    'é.txt': '+new',
  });
});

test.each([
  [['--patch', 'notes.txt'], 'Add --html FILE'],
  [['--html', 'run.html', '--patch', 'missing.patch'], 'Cannot read the patch missing.patch'],
  [['--html', 'run.html', '--patch', 'notes.txt'], 'notes.txt is not a whole patch'],
  [['--html', 'run.html', '--patch', 'cut.patch'], 'cut.patch is not a whole patch'],
])('trace %j is refused', async (flags, message) => {
  const cut = '--- a/x\n+++ b/x\n@@ -1,5 +1,5 @@\n-one\n';
  const box = sandbox({
    'run.ndjson': ndjson(await record(session(attempt()))),
    'notes.txt': 'Hello',
    'cut.patch': cut,
  });
  const { code, stderr } = await truerun(['trace', 'run.ndjson', ...flags], { box });
  expect(stderr).toContain(message);
  expect(code).toBe(2);
});

test.each([
  ['truerun run', true],
  ['truerun wrap', false],
  ['truerun serve', false],
])('the page of `%s` suggests a fallback model only if it has that flag', async (name, hasFlag) => {
  const events: any[] = await record(fail('rate_limit'));
  events[0].span.name = name;
  const html = withoutScripts(pageOf(traceOf(events)));
  expect([html.includes('Run it again later.'), /fallback/i.test(html)]).toEqual([true, hasFlag]);
});
