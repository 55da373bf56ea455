// Reads what a conversation starts from: its folder, config, rules and the workspace's text.
import { realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { describeFileError } from '../util/files.ts';
import { configFolder, dataFolder, type Env } from '../util/env.ts';
import { loadConfig } from '../options/config/load.ts';
import type { Config } from '../options/config/schema.ts';
import { Failure } from '../protocol/failure.ts';
import type { Secrets } from '../core/secrets.ts';
import type { ModelChoice } from '../model/resolve.ts';
import { registerSecrets } from '../environment/credentials.ts';
import { Policy } from '../permissions/policy.ts';
import { isInside } from '../util/paths.ts';
import { loadProject } from '../project/load.ts';
import type { Agent, Project } from '../project/types.ts';
import { limitsOf, type Options, type RunLimits } from '../options/spec.ts';

export interface Setup {
  options: Options;
  env: Env;
  secrets: Secrets;
  /** The workspace, as a real path. */
  dir: string;
  limits: RunLimits;
  config: Config;
  policy: Policy;
  workspace: Project;
  /** A new session is stored only along with its first message. */
  draft?: boolean;
  /** Throws for a model that may not be used, whoever named it. */
  checkModel?: (choice: ModelChoice) => void;
}

export function workspaceDir(path = '.'): string {
  try {
    const dir = realpathSync.native(path);
    if (!statSync(dir).isDirectory()) throw new Error('it is not a folder');
    return dir;
  } catch (error) {
    const message = `Cannot work in ${path}: ${describeFileError(error)}. Give --dir a folder that exists.`;
    throw new Failure('invalid_input', message, 'INVOCATION_INVALID_DIRECTORY');
  }
}

/** `root` is the real folder that the rules' paths start from, if that is above the workspace. */
export async function setUp(options: Options, env: Env, secrets: Secrets, root?: string): Promise<Setup> {
  registerSecrets(env, secrets);
  const limits = limitsOf(options, env);
  const dir = workspaceDir(options.dir);
  // An unset shell variable must not drop the config's rules in silence.
  if (options.config === '') throw new Failure('invalid_input', '--config is empty. Name a file, or leave it out.');
  // A checkout may be a stranger's, so a relative config path never leads into it by way of --dir.
  const given = options.config || env.TRUERUN_CONFIG;
  const file = given && resolve(given);
  const config = await loadConfig({ dir, env, file, secrets });

  const schemaFile = typeof options.outputSchema === 'string' ? options.outputSchema : undefined;
  const events = options.events && resolve(options.events);
  // `--format json > run.ndjson` puts the events in a file as well.
  const printsEvents = 'format' in options && options.format === 'json';
  const flagged = [file, events, options.outputResult, schemaFile];
  const asking = (options.extraTools ?? []).filter(({ asks }) => asks).map(({ name }) => ({ [name]: 'ask' as const }));
  const rules = {
    dir,
    root,
    env,
    config: [...asking, config.permission ?? {}],
    allow: options.allow ?? [],
    deny: options.deny ?? [],
    privateFolders: [configFolder(env), dataFolder(env)].filter((folder) => folder !== undefined),
    namedFiles: flagged.flatMap((path) => path || []),
    eventFiles: [...(events ? [events] : []), ...(printsEvents ? ['/dev/stdout'] : [])],
    editsOff: options.editsOff,
  };
  const plain = Policy.create(rules);
  const isolated = options.isolated || /^(true|1)$/i.test(env.TRUERUN_DISABLE_PROJECT_CONFIG ?? '');
  const mayRead = (path: string): boolean => plain.mayRead(path);
  const workspace = await loadProject({ dir, env, config, isolated, skills: options.skill, mayRead });
  const userSkills = [...workspace.commands.values()].flatMap(({ skill }) => skill ?? []);
  const readableFolders = [...workspace.skills.values(), ...userSkills]
    .map((skill) => dirname(skill.location))
    .filter((folder) => !isInside(dir, folder) || rules.privateFolders.some((own) => isInside(own, folder)));
  const policy = readableFolders.length > 0 ? Policy.create({ ...rules, readableFolders }) : plain;
  return { options, env, secrets, dir, limits, config, policy, workspace };
}

/** Looks up what a flag names. A wrong name is an error, never a silent fallback. */
export function findByName<T>(kind: string, name: string, known: Map<string, T>): T {
  const found = known.get(name);
  if (found) return found;
  throw new Failure('invalid_input', `There is no ${kind} "${name}". Use one of ${[...known.keys()].join(', ')}.`);
}

export function findAgent({ workspace, config }: Setup, name: string | undefined): Agent {
  return findByName('agent', name ?? config.default_agent ?? 'build', workspace.agents);
}
