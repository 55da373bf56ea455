// Real streams, written by the scopes that a run uses.
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { Feed } from '../../src/core/feed.ts';
import { Scope } from '../../src/core/scope.ts';
import { Secrets } from '../../src/core/secrets.ts';
import { InvocationTracer } from '../../src/core/tracer.ts';
import type { RunEvent } from '../../src/protocol/events.ts';
import { Failure, type FailureReason, unwrap } from '../../src/protocol/failure.ts';
import { unknownCounts, singleCallUsage } from '../../src/protocol/usage.ts';

export type Work = (scope: Scope<any>) => Promise<unknown>;

export async function record(work: Work, write?: (line: string) => void) {
  const events: RunEvent[] = [];
  const sink = { write: (_: RunEvent, line: string) => (write ? write(line) : events.push(JSON.parse(line))) };
  const facts = {
    kind: 'invocation',
    command: 'run',
    resource: { 'service.name': 'truerun' },
    attributes: {},
    traceFlags: 1,
    phase: 'session',
    sideEffects: false,
    denials: 0,
  } as const;
  await new Scope({ ...facts }, new InvocationTracer(new Feed([sink], new Secrets()), { capturesContent: false })).run(
    work,
  );
  return events;
}

let serial = 0;

/** Each step runs in turn, and a failure in one ends the span. Wrap a step in `survive` to go on. */
export const steps =
  (...all: Work[]): Work =>
  async (scope) => {
    for (const step of all) await step(scope);
  };

export const survive =
  (work: Work): Work =>
  (scope) =>
    work(scope).catch(() => {});

export const together =
  (...all: Work[]): Work =>
  (scope) =>
    Promise.all(all.map((work) => survive(work)(scope)));

export const fail =
  (reason: FailureReason, message = `It failed as ${reason}.`): Work =>
  async () => {
    throw new Failure(reason, message);
  };

export const session =
  (...all: Work[]): Work =>
  async (scope) => {
    const child = scope.facts.kind === 'tool' && {
      parentSessionID: scope.sessionPosition.session.sessionID,
      title: 'Look around',
    };
    const agent = child ? 'explore' : 'build';
    const facts = { kind: 'session', sessionID: `ses_${serial++}`, agent, model: 'script/demo', permissions: [] };
    unwrap(await scope.child({ ...facts, ...(child && { child }) } as any, steps(...all)));
  };

interface Turn {
  text?: string;
  finish?: string;
  tokens?: [number | null, number | null];
  usd?: number | null;
}

export const attempt =
  ({ text = 'Done.', finish = 'stop', tokens = [100, 10], usd = 0.001 }: Turn = {}, ...all: Work[]): Work =>
  async (scope) => {
    const messageID = `msg_${serial++}`;
    const facts = { kind: 'attempt', messageID, providerID: 'script', system: 'script', modelID: 'demo' } as const;
    const outcome = await scope.child({ ...facts, text, finish }, async (own) => {
      const cost = usd === null ? null : { input: usd, output: 0, cache: { read: 0, write: 0 } };
      own.usage = singleCallUsage({ ...unknownCounts, inputTokens: tokens[0], outputTokens: tokens[1] }, cost);
      await steps(...all)(own);
      const part = { type: 'text', text, messageID, sessionID: own.sessionPosition.session.sessionID } as const;
      own.emit({
        type: 'text',
        part: { ...part, time: { start: 1, end: 2 } },
        sequenceNum: own.sessionPosition.nextSequenceNum(),
      });
    });
    unwrap(outcome);
  };

export const tool =
  (name: string, input: unknown = {}, output = 'ok', ...all: Work[]): Work =>
  async (scope) => {
    const facts = { kind: 'tool', tool: name, callID: `call_${serial++}`, known: true, background: false } as const;
    if (name === 'bash') scope.root.facts.sideEffects = true;
    await scope.child({ ...facts, input, output }, steps(...all));
  };

export const deny: Work = async (scope) => {
  const { tool: name, callID, input } = scope.facts;
  scope.root.facts.denials++;
  scope.emit({ type: 'permission_rejected', callID, tool: name, permission: name, patterns: ['*'], input });
  throw new Failure('tool_denied', 'Not allowed.');
};

export const compaction =
  (...all: Work[]): Work =>
  (scope) =>
    scope.child({ kind: 'compaction', trigger: 'threshold' }, steps(...all));

/** A span that runs a command, which exits with `exitCode`. Its failure does not end its parent. */
export const command =
  (facts: object, exitCode: number | null = 0, ...all: Work[]): Work =>
  (scope) =>
    scope.child({ ...facts } as any, async (own) => {
      Object.assign(own.facts, { exitCode, output: `Output of ${own.facts.command}` });
      await steps(...all)(own);
    });

export const check = (exitCode: number | null = 0, facts = {}, ...all: Work[]) =>
  command({ kind: 'check', command: 'npm test', round: 1, ...facts }, exitCode, ...all);
export const setup = (exitCode = 0) => command({ kind: 'setup', command: 'npm ci' }, exitCode);
export const hook = (event: string, exitCode = 0) => command({ kind: 'hook', event, command: './guard.sh' }, exitCode);

export const errorFinish = (message = 'The model stopped with MALFORMED_FUNCTION_CALL.') =>
  attempt({ finish: 'error', text: 'Half an ans' }, fail('model_error', message));

/** A success with a retry, tools, a refusal, a failed child and a failed compaction in it. */
export const busy = session(
  survive(attempt({ tokens: [null, null] }, fail('rate_limit'))),
  attempt({ finish: 'tool-calls' }),
  together(
    tool('bash', { command: 'npm test' }),
    tool('webfetch', { url: 'https://example.com' }, '', deny),
    tool('task', { description: 'Look around' }, '', session(attempt(), tool('read'), errorFinish())),
  ),
  attempt(),
  compaction(errorFinish()),
);

export const ndjson = (events: unknown[]) => events.map((event) => `${JSON.stringify(event)}\n`).join('');
export const sourceOf = (content: unknown[] | string) =>
  Readable.from([Buffer.from(typeof content === 'string' ? content : ndjson(content))]);

const count = fc.option(fc.nat(5000));
const anyAttempt = fc.record({ tokens: fc.tuple(count, count), usd: fc.option(fc.nat(999).map((n) => n / 7000)) });
const anyFailure = fc.constantFrom('model_error', 'rate_limit', 'cancelled', 'deadline', 'auth').map(fail);

/** Any run that the scopes can write. */
export const anyRun = fc.letrec<Record<string, Work>>((tie) => ({
  step: fc.oneof(
    { maxDepth: 3 },
    anyAttempt.map((turn) => attempt(turn)),
    fc.tuple(anyAttempt, anyFailure).map(([turn, failure]) => survive(attempt(turn, failure))),
    fc.constantFrom(tool('bash'), tool('read', {}, '', deny), compaction(attempt())),
    fc.constantFrom(hook('Stop', 2), tool('read', {}, '', hook('PreToolUse'))),
    fc
      .array(tie('session'), { maxLength: 2 })
      .map((all) => together(...all.map((child) => tool('task', {}, '', child)))),
  ),
  session: fc
    .tuple(fc.array(tie('step'), { maxLength: 3 }), fc.oneof(fc.constant(attempt()), anyFailure))
    .map(([all, last]) => session(...all, last)),
  checks: fc.constantFrom(setup(), check(), steps(check(1, { round: 0 }), check()), session(attempt(), check())),
  run: fc
    .array(fc.oneof(tie('session'), tie('session'), tie('checks'), anyFailure), { maxLength: 2 })
    .map((all) => steps(...all)),
})).run!;
