// Claude Code's agents and commands name a model by an alias such as `sonnet`, or by an id with no provider.
import type { ProjectOptions } from './types.ts';

/** The newest model of each family on Anthropic's own API. */
export const NEWEST_MODELS: Record<string, string> = {
  haiku: 'claude-haiku-5-5',
  sonnet: 'claude-sonnet-5-6',
  opus: 'claude-opus-5-6',
  fable: 'claude-fable-5-2',
};

export function isModelAlias(name: string): boolean {
  return /^((haiku|sonnet|opus|fable|opusplan)|claude-[\w.-]+)(\[1m\])?$/i.test(name);
}

/** The PROVIDER/MODEL for an alias. It never leaves the run's provider, so it is undefined if that has no such model. */
export function resolveModelAlias(alias: string, { usualModel, env, mayUseModel }: ProjectOptions): string | undefined {
  const name = alias
    .toLowerCase()
    .replace(/\[1m\]$/, '')
    .replace('opusplan', 'sonnet');
  const hasAnthropicKey = env.ANTHROPIC_API_KEY ?? env.ANTHROPIC_AUTH_TOKEN;
  const usual = usualModel ?? (hasAnthropicKey && 'anthropic/');
  if (typeof usual !== 'string') return undefined;
  const [provider] = usual.split('/');
  const pinned = env[`ANTHROPIC_DEFAULT_${name.toUpperCase()}_MODEL`];
  const isOnClaude = provider === 'anthropic' || usual.includes('claude');
  let model: string | undefined;
  if (pinned && isOnClaude) model = `${provider}/${pinned}`;
  else if (isOnClaude && usual.includes(name)) model = usual;
  else if (provider === 'anthropic') model = `anthropic/${NEWEST_MODELS[name] ?? name}`;
  return model && mayUseModel?.(model) !== false ? model : undefined;
}
