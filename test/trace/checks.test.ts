import { expect, test } from 'vitest';
import { Failure } from '../../src/protocol/failure.ts';
import { seal } from '../../src/trace/seal.ts';
import { TraceBuilder } from '../../src/trace/tree.ts';
import { verify } from '../../src/trace/verify.ts';
import { drawWaterfall } from '../../src/trace/waterfall.ts';
import { attempt, check, fail, hook, record, session, setup, sourceOf, steps, tool } from './streams.ts';

const verified = async (work) => verify(sourceOf(await record(work)));
const setFacts = (facts) => async (scope) => void Object.assign(scope.root.facts, facts);
const changes = [
  { path: 'secret-plan.ts', status: 'modified', added: 3, removed: 1 },
  { path: 'logo.png', status: 'added', added: null, removed: null },
];
const repaired = steps(
  setup(),
  hook('SessionStart'),
  check(1, { round: 0 }),
  session(attempt(), check(2), attempt(), check(0, { round: 2 }), check(0, { round: 2, variant: 'without_new_tests' })),
  setFacts({ changes }),
);

test('the last event has the checks of the last round, and the changes', async () => {
  const events = await record(repaired);
  expect(await verify(sourceOf(events))).toMatchObject({ state: 'whole', exitCode: 0 });
  expect(events.at(-1)).toMatchObject({
    checks: [{ command: 'npm test', passed: true, exitCode: 0 }],
    changes,
    span: { attributes: { 'truerun.checks.passed': 1, 'truerun.changes.files': 2, 'truerun.changes.lines_added': 3 } },
  });
  expect(JSON.stringify(events.map((event) => event.span))).not.toMatch(/npm|guard|secret-plan/);
});

test('a check or set-up command that does not exit 0 fails its span, and a hook does not', async () => {
  const events = await record(steps(check(2), check(null), setup(1), hook('Stop', 2)));
  expect(events.filter((event) => 'command' in event && 'status' in event)).toMatchObject([
    { terminalReason: 'check_failed', exitCode: 2, error: { message: 'The check `npm test` exited with code 2.' } },
    { terminalReason: 'check_failed', exitCode: null },
    { terminalReason: 'setup_failed', exitCode: 1 },
    { terminalReason: 'completed', exitCode: 2 },
  ]);
});

test('a run that passes its checks needs no session', async () => {
  expect(await verified(check(0, { round: 0 }))).toMatchObject({ state: 'whole', exitCode: 0 });
});

test.each([
  [session(attempt(), check(1)), 'claims success, but the check "npm test" failed in its last round'],
  [steps(check(1), check(0, { command: 'lint' })), 'the check "npm test" failed'],
  [steps(check(1), check(0, { variant: 'again' })), 'the check "npm test" failed'],
  [check(0, {}, fail('check_failed')), 'the check "npm test" failed'],
  [steps(check(), setFacts({ checks: undefined })), 'has checks.length 0'],
  [setFacts({ checks: [{ command: 'npm test', passed: true, exitCode: 0 }] }), 'has checks.length 1'],
  [steps(check(), setFacts({ checks: [{ command: 'true', passed: true, exitCode: 0 }] })), 'checks[0].command'],
  [session(tool('read', {}, '', check())), 'cannot start directly under a span of the kind tool'],
  [session(tool('bash'), setFacts({ sideEffects: false })), 'has sideEffects false'],
])('a false account is refused: %#', async (work, message) => {
  expect(await verified(work)).toMatchObject({ exitCode: 65, message: expect.stringContaining(message) });
});

test('a check that is completed with another exit code is refused', async () => {
  const events = await record(check());
  events[2].exitCode = 1;
  expect((await verify(sourceOf(events))).message).toContain('check_complete claims success, but its exitCode is 1');
});

test('commands in a private checkout need not be side effects', async () => {
  const work = session(tool('bash'), setFacts({ sideEffects: false, privateCheckout: true }));
  expect(await verified(work)).toMatchObject({ state: 'whole', exitCode: 0 });
});

test('a stream that is cut at any line is sealed into a whole one', async () => {
  const events = await record(repaired);
  for (let length = 1; length < events.length; length++) {
    const cut = events.slice(0, length);
    const sealed = [...cut, ...seal(cut, new Failure('lost', 'It died.'), { invocationID: 'inv_1', command: 'run' })];
    expect(await verify(sourceOf(sealed))).toMatchObject({ state: 'whole', reason: 'lost' });
  }
});

test('the waterfall shows the checks and the changed files, as text', async () => {
  const hostile = [...changes, { path: '<b>\x1b[2J', status: 'deleted', added: 0, removed: 2 }];
  const builder = new TraceBuilder();
  const events = await record(steps(repaired, setFacts({ changes: hostile })));
  const trace = builder.tree(await verify(sourceOf(events), (event) => builder.add(event)));
  const waterfall = drawWaterfall(trace, { columns: 140, color: false });
  expect(waterfall).toMatch(/✗ check .* check_failed +npm test\n/);
  expect(waterfall).toContain('npm test (without new tests)');
  expect(waterfall.split('\n').slice(-6, -1)).toEqual([
    '  ✓ check npm test',
    '  3 files changed (+3 -3)',
    '    M secret-plan.ts (+3 -1)',
    '    A logo.png (binary)',
    '    D <b>\\x1b[2J (+0 -2)',
  ]);
});
