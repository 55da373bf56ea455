import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { reasons } from '../../src/protocol/reasons.ts';
import { type Frame, statusesOf } from '../support/acp-client.ts';
import type { Turn } from '../support/model-server.ts';
import { checked } from '../support/truerun.ts';
import { closings, down, isChild, rejected, rig, states } from './rig.ts';

const delay = fc.nat(40);
const call = fc.constantFrom(
  { name: 'read', input: { filePath: '../home' } },
  { name: 'read', input: { filePath: 'missing' } },
  { name: 'bash', input: { command: 'sleep 0.02' } },
  { name: 'task', input: { description: 'Dig', prompt: 'Dig in', subagent_type: 'general' } },
);
const step = fc.oneof(
  { weight: 3, arbitrary: fc.record({ calls: fc.array(call, { minLength: 1, maxLength: 3 }) }) },
  fc.constantFrom<Turn>({ text: 'Done' }, rejected, down, { text: 'Half', finish: 'error' }, { status: 401 }),
);
const scenario = fc.record({
  steps: fc.array(fc.tuple(step, delay), { minLength: 1, maxLength: 4 }),
  answers: fc.array(fc.tuple(fc.constantFrom('allow_once', 'reject_once', 'implement_plan'), delay), { minLength: 1 }),
  moves: fc.array(fc.tuple(fc.constantFrom('cancel', 'cancel', 'More', '/status', '/compact'), delay), {
    maxLength: 4,
  }),
  mode: fc.constantFrom('build', 'build', 'plan'),
});

const open = rig({ version: 2, air: true });

test('however cancels, errors, answers and tool ends race, each piece of work closes once, as its root span did', async (context) => {
  const verdicts = new Set<string>();
  const property = fc.asyncProperty(scenario, async ({ steps, answers, moves, mode }) => {
    const s = await open(context, (request, index) => {
      const [turn, delayMs] = steps[index] ?? [{ text: isChild(request) ? 'Found' : 'Done' }, 0];
      return { ...turn, delayMs };
    });
    const [from, earlier] = [s.mark(), s.events().length];
    const answer = (frame: Frame) => {
      if (frame.method !== 'session/request_permission') return;
      const [optionId, ms] = answers[frame.id % answers.length]!;
      setTimeout(() => s.acp.send({ id: frame.id, result: { outcome: { outcome: 'selected', optionId } } }), ms);
    };
    s.acp.arrivals.on('frame', answer);
    await s.choose('mode', mode);
    const responses = [s.submit(`Work in ${s.box.dir}`)];
    for (const [move, ms] of moves) {
      await sleep(ms);
      if (move === 'cancel') s.cancel();
      else responses.push(s.submit(move === 'More' ? `More in ${s.box.dir}` : move));
    }
    // A command waits for all that came before it.
    const last = await s.submit('/skills');
    await s.sees((update) => update.stopReason, s.acp.frames.indexOf(last));
    await s.close();
    s.acp.arrivals.off('frame', answer);

    const updates = s.updates(from);
    expect(`${states(updates).join(' ')} `).toMatch(/^(running (requires_action (running )?)*idle )+$/);
    const inserted = updates
      .filter((update) => update.sessionUpdate === 'user_message')
      .map((update) => update.messageId);
    expect([...(await Promise.all(responses)), last].flatMap(({ result }) => result?.messageId ?? [])).toEqual(
      inserted,
    );

    // The frames of children count too, and each call is told apart by its session.
    const told = s.acp.frames
      .slice(from)
      .flatMap(({ params }) => (params?.update ? { ...params.update, of: params.sessionId } : []));
    for (const closing of told.filter((update) => update.stopReason && update.of === s.sessionId)) {
      const before = told
        .slice(0, told.indexOf(closing))
        .map((update) => ({ ...update, toolCallId: update.toolCallId && update.of + update.toolCallId }));
      for (const statuses of Object.values(statusesOf(before))) {
        expect(statuses.join(' ')).toMatch(/^pending( in_progress)* (completed|failed|cancelled)$/);
      }
    }

    const roots = checked(s.events().slice(earlier)).all('invocation_complete');
    const expected = roots.map(({ terminalReason }) => {
      const { stop, rpc = -32603 } = reasons[terminalReason];
      return stop ? [stop, undefined] : ['error', rpc];
    });
    expect(closings(updates).map(({ stopReason, error }) => [stopReason, error?.code])).toEqual(expected);
    for (const [stopReason] of expected) verdicts.add(String(stopReason));
  });
  await fc.assert(property, { seed: 5, numRuns: 25, endOnFailure: true });
  expect([...verdicts].toSorted()).toEqual(['cancelled', 'end_turn', 'error']);
});
