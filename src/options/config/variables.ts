// Environment variables that people bring from aictrl. None that would change a run is ignored in silence.
import type { Env } from '../../util/env.ts';

/** These restrict a run, so it matters when one still has its old prefix. */
const RENAMED = ['PERMISSION', 'CONFIG', 'CONFIG_CONTENT', 'CONFIG_DIR', 'DISABLE_PROJECT_CONFIG'];

const DESCRIBE_MODELS = 'Describe models under "provider" in config';

/** What to do in place of each variable that truerun does not have. */
const UNSUPPORTED = {
  MODELS_URL: DESCRIBE_MODELS,
  MODELS_PATH: DESCRIBE_MODELS,
  EXPERIMENTAL_OUTPUT_TOKEN_MAX: 'Set the model\'s "limit.output" in config',
  EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS: 'Limit the whole run with --timeout',
  EXPERIMENTAL_PLAN_MODE: 'Use --agent plan',
  ENABLE_EXA: 'Offer a search tool through "mcp" in config',
};

/** Whether an environment variable is set to `true` or `1`. */
export function isOn(value: string | undefined): boolean {
  return /^(true|1)$/i.test(value ?? '');
}

/** A warning for each variable that is set and has no effect. */
export function ignoredVariables(env: Env): string[] {
  const renamed = RENAMED.filter((name) => env[`AICTRL_${name}`] && !env[`TRUERUN_${name}`]);
  const unsupported = Object.entries(UNSUPPORTED).filter(([name]) => env[`TRUERUN_${name}`]);
  return [
    ...renamed.map((name) => `AICTRL_${name} is not read. Rename it to TRUERUN_${name}.`),
    ...unsupported.map(([name, fix]) => `TRUERUN_${name} is not read. ${fix}.`),
  ];
}
