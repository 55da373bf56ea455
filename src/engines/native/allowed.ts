// Tells the model what the rules let it do, so that it need not find out by being refused.
import type { Decision } from '../../permissions/decision.ts';
import { oneLine } from '../../util/text.ts';
import type { AgentContext } from './context.ts';
import type { OfferedTools } from './offered-tools.ts';

const MAX_PATTERNS = 30;
const MAX_PATTERN_LENGTH = 120;

/** For each permission, what it is called, and a subject that only a rule on everything matches. */
const PERMISSIONS: Record<string, { label: string; anything: string }> = {
  bash: { label: 'Commands', anything: '\u0001' },
  edit: { label: 'Edits', anything: '\u0001' },
  webfetch: { label: 'URLs', anything: '\u0001' },
  net: { label: 'Outside hosts', anything: 'any-host.invalid:1' },
};

/** A file tool is not suggested if the rules restrict a command that it stands for. */
const LIKE_COMMANDS: Record<string, string[]> = {
  delete: ['rm \u0001'],
  move: ['mv \u0001 \u0001'],
  apply_patch: ['rm \u0001', 'mv \u0001 \u0001'],
};

/** A sentence on what a permission allows, or undefined if it allows everything. */
export function describeAllowed({ policy, run }: AgentContext, permission: string): string | undefined {
  const known = PERMISSIONS[permission];
  if (!known) return undefined;
  const allows = (pattern: string): boolean => policy.decide([{ permission, patterns: [pattern] }]).action === 'allow';
  const rules = policy.listLayers(permission).flatMap((layer) => layer.rules.toReversed());
  // A rule counts if the whole policy gives the same answer for its own pattern, so one that is overridden is left out.
  const list = (isAllowed: boolean): string => {
    const alike = rules.filter(({ action, pattern }) => pattern !== '*' && (action === 'allow') === isAllowed);
    const patterns = new Set(alike.map(({ pattern }) => pattern));
    // A rule has several readings, and is listed once, as it was written.
    const shown = new Set<string>();
    for (const { pattern, written } of alike) {
      const text = `\`${oneLine(written, MAX_PATTERN_LENGTH)}\``;
      if (shown.has(text)) continue;
      if (shown.size === MAX_PATTERNS) return `${[...shown].join(', ')} and more`;
      const example = permission === 'net' ? pattern.replace(/:\*$/, '').replace('*', 'x') : pattern;
      if (patterns.has(`${pattern} *`) || allows(example) !== isAllowed) continue;
      shown.add(text);
    }
    return [...shown].join(', ');
  };
  const refused = list(false);
  const except = refused && `, except ${refused}`;
  const asks = run.ask && permission !== 'net' ? ' For others, the user may be asked.' : '';
  if (allows(known.anything)) return except ? `${known.label} allowed: all${except}.${asks}` : undefined;
  const allowed = list(true);
  if (!allowed) return asks ? `${known.label} need the user's approval.` : `${known.label} allowed: none.`;
  const parts = permission === 'bash' ? ' Each command of a pipe or a list must match.' : '';
  return `${known.label} allowed: only ${allowed}${except}.${parts}${asks}`;
}

/** Adds what the model can do instead to a refusal by the rules, whose flag only the user can pass. */
export function withAdvice(decision: Decision, context: AgentContext, { offered }: OfferedTools): Decision {
  if (decision.action === 'allow') return decision;
  const isRestricted = (likeCommand: string): boolean =>
    context.policy.decide([{ permission: 'edit', patterns: [], likeCommand }]).action !== 'allow';
  const fileTools = offered.filter(
    ({ name, permission }) =>
      ['read', 'glob', 'grep', 'edit'].includes(permission) && !LIKE_COMMANDS[name]?.some(isRestricted),
  );
  const advice = [
    decision.fix,
    'Only the user can change the rules: go on without this, or call give_up if the task needs it.',
    decision.permission === 'external_directory'
      ? 'Stay inside the workspace.'
      : describeAllowed(context, decision.permission),
    decision.permission === 'bash' &&
      fileTools.length > 0 &&
      `For files, use ${fileTools.map(({ name }) => name).join(', ')}.`,
  ];
  return { ...decision, fix: advice.filter(Boolean).join(' ') };
}
