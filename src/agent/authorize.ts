import { unlessAborted } from '../contract/abort.ts';
import { Failure } from '../contract/failure.ts';
import type { Decision } from '../permissions/policy.ts';
import type { ToolFacts } from '../telemetry/facts.ts';
import type { Scope } from '../telemetry/scope.ts';
import type { Seat } from './seat.ts';

/** Acts on the policy's decision, asking if there is someone to ask. A refusal is counted, and throws. */
export async function authorize(span: Scope<ToolFacts>, seat: Seat, decision: Decision): Promise<void> {
  const { signal, facts } = span;
  const { action, permission, patterns, fix } = decision;
  const about = { callID: facts.callID, tool: facts.tool, permission, patterns, input: facts.input };
  const { ask } = seat.crew;
  const answer =
    action === 'ask' &&
    ask &&
    (await unlessAborted(signal, () => ask({ ...about, sessionID: seat.session.id, signal })));
  if (answer === 'always') seat.policy.grant(decision);
  if (action === 'allow' || answer === 'once' || answer === 'always') {
    span.emit({ type: 'permission_granted', ...about });
    return;
  }
  span.root.facts.denials++;
  span.emit({ type: 'permission_rejected', ...about });
  throw new Failure('tool_denied', answer === 'reject' ? 'The user refused this call.' : fix);
}
