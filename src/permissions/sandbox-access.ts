// What the `net` and `env` rules open. Nobody is asked about these, so `ask` refuses as `deny` does.
import { combineOutcomes, type Decision } from './decision.ts';
import { LOCALHOST, parseHostPattern } from './hosts.ts';
import type { Policy } from './policy.ts';
import type { CompiledRule } from './rules.ts';

function decideHost(policy: Policy, host: string, port: number): Decision {
  return policy.decide([{ permission: 'net', patterns: [`${host}:${port}`] }]);
}

/** Whether the host may be reached at a public address. */
export function allowsHost(policy: Policy, host: string, port: number): boolean {
  return decideHost(policy, host, port).action === 'allow';
}

/** Whether it may be reached at a loopback, link-local or private address too, which takes a rule with its exact name. */
export function allowsPrivateHost(policy: Policy, host: string, port: number): boolean {
  const isExact = ({ pattern }: CompiledRule): boolean => !pattern.startsWith('*');
  return allowsHost(policy, host, port) && isNamed(policy, 'net', `${host}:${port}`, isExact);
}

/** A sentence that names the rule which would permit a refused connection, or says why none can. */
export function explainRefusedHost(policy: Policy, host: string, port: number): string {
  const { action, fix } = decideHost(policy, host, port);
  if (action !== 'allow') return fix;
  const exact = combineOutcomes([{ action: 'deny', permission: 'net', pattern: `${host}:${port}` }]);
  return `Its address is not public, so a rule must name it exactly. ${exact.fix}`;
}

/** The ports of the host's own loopback that the rules open. */
export function listLocalPorts(policy: Policy): number[] {
  const ports = policy
    .listLayers('net')
    .flatMap(({ rules }) => rules.flatMap(({ pattern }) => parseHostPattern(pattern)?.port ?? []));
  return [...new Set(ports)].filter((port) => allowsPrivateHost(policy, LOCALHOST, port));
}

/**
 * What the rules say of a variable: an allow has its exact name, an allow matches it with a `*`, a restriction with a
 * pattern covers it, or it is left to the sandbox's defaults.
 */
export function judgeVariable(policy: Policy, name: string): 'named' | 'matched' | 'denied' | 'default' {
  if (policy.decide([{ permission: 'env', patterns: [name] }]).action === 'allow') {
    return isNamed(policy, 'env', name, ({ pattern }) => pattern === name) ? 'named' : 'matched';
  }
  return isDeniedByName(policy, 'env', name) ? 'denied' : 'default';
}

/** A restriction on everything, like the default, only takes back what was opened. So it does not count here. */
export function isDeniedByName(policy: Policy, permission: 'env' | 'net', text: string): boolean {
  return policy.listLayers(permission).some(({ rules }) => {
    const rule = rules.find(({ pattern, matches }) => pattern !== '*' && matches(text));
    return rule && rule.action !== 'allow';
  });
}

/** Whether this agent and each of its ancestors has an exact allow for the text, with no restriction after it. */
function isNamed(policy: Policy, permission: string, text: string, isExact: (rule: CompiledRule) => boolean): boolean {
  const findDeciding = (rules: CompiledRule[]): CompiledRule | undefined =>
    rules.find((rule) => rule.matches(text) && (rule.action !== 'allow' || isExact(rule)));
  return policy.listLayers(permission).every(({ rules, isBase }) => !isBase || findDeciding(rules)?.action === 'allow');
}
