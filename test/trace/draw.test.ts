import { stripVTControlCharacters } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { builtinTools } from '../../src/tools/registry.ts';
import { TraceBuilder } from '../../src/trace/tree.ts';
import { Verifier } from '../../src/trace/verify.ts';
import { drawWaterfall } from '../../src/trace/waterfall.ts';
import { anyRun, attempt, busy, errorFinish, fail, record, session, survive, tool } from './streams.ts';

function traceOf(events) {
  const [verifier, fold] = [new Verifier(), new TraceBuilder()];
  for (const event of events) for (const reader of [verifier, fold]) reader.add(event);
  return fold.tree(verifier.finish());
}

const drawn = (events, columns = 100) => drawWaterfall(traceOf(events), { columns, color: false });

/** Line n is written 100 n ms into the run. */
function evenlyTimed(events) {
  const starts = new Map();
  return events.map((event) => {
    const timestamp = 1e12 + event.seq * 100;
    if (!event.span) return { ...event, timestamp };
    if (!starts.has(event.spanID)) starts.set(event.spanID, timestamp);
    const start = starts.get(event.spanID);
    const span = { ...event.span, startTimeUnixNano: `${start}000000`, endTimeUnixNano: `${timestamp}000000` };
    return { ...event, timestamp, span, durationMs: timestamp - start };
  });
}

const failed = evenlyTimed(
  await record(session(attempt(), tool('bash', { command: 'npm test' }, '', fail('tool_error')), errorFinish())),
);

test('a waterfall shows time, reason, usage and the path to the failure', () => {
  expect(`\n${drawn(failed)}`).toMatchInlineSnapshot(`
    "
    ✗ truerun run            ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━   1.4s  model_error  200 in / 20 out, $0.0020
      ✗ invoke_agent build     ━━━━━━━━━━━━━━━━━━━━━━━━━     1.2s  model_error  200 in / 20 out, $0.0020
        ✓ chat demo              ━━━━━━                     300ms  completed    100 in / 10 out, $0.0010
        ✗ execute_tool bash              ━━━                100ms  tool_error   npm test
        ✗ chat demo                          ━━━━━          200ms  model_error  100 in / 10 out, $0.0010

    ✗ model_error, exit 1 · 1.4s · 5 spans, 2 failed · 200 in / 20 out, $0.0020
      at truerun run › invoke_agent build › chat demo
      The model stopped with MALFORMED_FUNCTION_CALL.
    "
  `);
});

test('a cut stream shows its open spans, and their usage as a lower bound', () => {
  expect(`\n${drawn(failed.slice(0, 9), 80)}`).toMatchInlineSnapshot(`
    "
    ○ truerun run            ┅┅┅┅┅┅┅┅  800ms  open        at least 100 in / 10 out
      ○ invoke_agent build    ┅┅┅┅┅┅┅  700ms  open        at least 100 in / 10 out
        ✓ chat demo            ━━━     300ms  completed   100 in / 10 out, $0.0010
        ✗ execute_tool bash        ━   100ms  tool_error  npm test
        ○ chat demo                 ┅    0ms  open        tokens unknown

    ✗ lost, exit 75 · 800ms · 5 spans, 1 failed · at least 100 in / 10 out, at least $0.0010
      at truerun run › invoke_agent build › chat demo
      The stream stops short after line 9, with no invocation_complete. The run is lost, unless it is still being written.
    "
  `);
});

test('a lost run does not last into a later one in the same file', async () => {
  expect(drawn([...failed.slice(0, 9), ...(await record(busy))])).toMatch(/○ truerun run.* 800ms/);
});

test.each([1, 127])('a command that exits %i is marked and counted, though its call completed', async (exit) => {
  const exits = async (scope) => void (scope.facts.metadata = { exit });
  const text = drawn(await record(session(tool('bash', { command: 'make' }, '', exits), attempt())));
  expect(text).toMatch(new RegExp(`✗ execute_tool bash .* exit ${exit} +make\n`));
  expect(text).toMatch(/✓ completed, exit 0 .* 4 spans, 1 failed/);
});

test('a failure is counted where it began, and a cancelled run has none', async () => {
  const child = tool('task', {}, '', survive(session(errorFinish())), fail('tool_error'));
  expect(drawn(await record(session(child, attempt())))).toContain('6 spans, 1 failed');
  const cancelled = drawn(await record(session(attempt({}, fail('cancelled')))));
  expect(cancelled).toMatch(/⊘ cancelled, exit 130 · \S+ · 3 spans ·/);
  expect(cancelled).not.toContain('✗');
});

test('a cost is unknown without a price, and a lower bound in a stream that is not whole', async () => {
  expect(drawn(await record(session(attempt({ usd: null }))))).toContain('100 in / 10 out, cost unknown');
  expect(drawn(failed.slice(0, 6))).toContain('at least $0.0010');
  expect(drawn(failed.toSpliced(3, 1))).toMatch(/damaged stream.*at least \$0.0020/);
});

test.each(builtinTools.filter(({ subject }) => subject))('a $name call is shown by its subject', async (each) => {
  const names = Object.keys(each.parameters.properties);
  const input = Object.fromEntries(names.map((name) => [name, `the ${name}`]));
  expect(drawn(await record(session(tool(each.name, input), attempt())))).toContain(`the ${each.subject}\n`);
});

test('a false success is not drawn as a success', async () => {
  const text = drawn(await record(session(survive(errorFinish()))));
  expect(text).toContain('✗ damaged stream, exit 65');
  expect(text).toContain('its last message finished in error');
});

test('among thousands of spans the failures stay in sight', async () => {
  const reads = Array.from({ length: 1500 }, (_, n) => tool('read', { filePath: `file-${n}.ts` }));
  const needle = tool('grep', { pattern: 'needle' }, '', fail('tool_timeout'));
  const trace = traceOf(await record(session(...reads, needle, ...reads, errorFinish())));
  const text = drawWaterfall(trace, { columns: 100, color: false });
  expect(text.split('\n').length).toBeLessThan(220);
  expect(text).toMatch(/… 1,4\d\d more spans\n.*tool_timeout +needle\n/);
});

test('a deep tree stays narrow, and shows both ends of the path to its failure', async () => {
  const nested = (depth) => async (scope) => {
    await Promise.resolve();
    await session(depth ? tool('task', {}, '', nested(depth - 1)) : errorFinish(), fail('model_error'))(scope);
  };
  const text = drawn(await record(nested(300)));
  expect(text).toContain('✗ [602] chat demo');
  expect(text).toMatch(/at truerun run › .* › … › .* › chat demo\n/);
});

test("a model's text is never a control", async () => {
  const text = '</dd><img src=x onerror="go()">\x1b[2J\u202e';
  const events = await record(session(attempt({ text }), tool(text, { command: text }, text), errorFinish(text)));
  expect(drawn(events)).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
});

test('any part of any stream is drawn with a row for each span, within the columns', async () => {
  const property = fc.asyncProperty(anyRun, fc.nat(), fc.nat(20), fc.nat(100), async (work, from, length, more) => {
    const events = await record(work);
    const rest = events.toSpliced(from % events.length, length);
    const rows = drawn(rest, 72 + more)
      .split('\n')
      .filter((line) => /[━┅]/.test(line));
    expect(rows).toHaveLength(rest.filter(({ type }) => type.endsWith('_start')).length);
    for (const row of rows) expect(row.length).toBeLessThanOrEqual(72 + more);
    expect(drawn(rest)).not.toMatch(/NaN|undefined/);
  });
  await fc.assert(property, { seed: 1 });
});

test('colour comes only when asked for, and changes nothing else', async () => {
  const events = await record(busy);
  const coloured = drawWaterfall(traceOf(events), { columns: 100, color: true });
  expect(coloured).toContain('\x1b[31m');
  expect(stripVTControlCharacters(coloured).replace(/ +$/gm, '')).toBe(drawn(events));
});
