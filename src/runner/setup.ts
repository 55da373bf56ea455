// Reads what a run starts from: its folder, config and rules, and the project's instructions, agents and skills.
import { realpathSync, statSync } from 'node:fs';
import { dirname, isAbsolute, resolve } from 'node:path';
import type { Hook, HookSources } from '../checks/hooks/sources.ts';
import type { Secrets } from '../core/secrets.ts';
import type { FrontendLimits } from '../engines/budget.ts';
import type { Mailbox } from '../engines/mailbox.ts';
import type { AskPermission } from '../engines/native/context.ts';
import type { Checkout } from '../environment/checkout.ts';
import { registerSecrets } from '../environment/credentials.ts';
import type { Environment } from '../environment/environment.ts';
import { HostEnvironment } from '../environment/host.ts';
import { listBorrowedObjects, withoutRepositoryVariables } from '../environment/repository.ts';
import { SandboxEnvironment } from '../environment/sandboxed.ts';
import type { ConfigSource } from '../options/config/parse.ts';
import type { Config } from '../options/config/schema.ts';
import type { ModelChoice, RunSpec } from '../options/spec.ts';
import type { PolicyOptions } from '../permissions/policy-state.ts';
import { Policy } from '../permissions/policy.ts';
import { loadProject } from '../project/load.ts';
import type { Project, ProjectOptions } from '../project/types.ts';
import { Failure } from '../protocol/failure.ts';
import type { Tool } from '../tools/tool.ts';
import { configFolder, dataFolder, type Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { describeFileError } from '../util/files.ts';
import { findRepositoryRoot, isInside } from '../util/paths.ts';
import { configure } from './configure.ts';
import type { Root } from './invoke.ts';

/** What a front end brings to a run besides its spec. */
export interface FrontendOptions extends FrontendLimits {
  env: Env;
  /** The config as a service last found it valid, so that a broken edit fails no run. */
  configSources?: ConfigSource[] | undefined;
  extraTools?: Tool[] | undefined;
  /** Answers the rules that say `ask`. Without it they refuse. */
  ask?: AskPermission | undefined;
  /** A person is there to approve calls, as in an editor. */
  isAttended?: boolean;
  /** Edits are refused until a rule allows them. */
  editsOff?: boolean;
  /** The real folder that the rules' paths start from, if that is above the workspace. */
  rulesRoot?: string;
  /** Stdout carries the events, and may be a file in the workspace. */
  printsEvents?: boolean;
  /** Open files that the process has other uses for, which an output must not replace. */
  descriptors?: number[];
  /** Throws for a model that may not be used, whoever named it. */
  checkModel?: (choice: ModelChoice) => void;
  /** Rules in the form of `--deny`, for the calls that `ask` may not approve. */
  neverAsk?: readonly string[] | undefined;
  /** The folder that relative paths in the user's config start from, if that is not the workspace. */
  configRoot?: string | undefined;
  /** Real folders with other runs' files, which the sandbox must not show. */
  hiddenFolders?: string[] | undefined;
  /** Makes a private checkout beneath `parent`, for a job on a repository of which the user has no folder. */
  checkOut?: ((parent: string) => Promise<Checkout>) | undefined;
  /** Takes the patch of a job that tracks its changes. */
  savePatch?: ((patch: Buffer) => Promise<void>) | undefined;
  /** Where the user's messages arrive while a job runs. */
  mailbox?: Mailbox | undefined;
  /** Without it, the session is kept in the user's data folder and belongs to the workspace. */
  sessionPlace?: SessionPlace | undefined;
}

/** Where a service keeps a run's session, and which project that session belongs to. */
export interface SessionPlace {
  /** Takes the place of the data folder. */
  folder: string;
  /** Takes the place of the workspace's path, which differs from one machine or checkout to the next. */
  project: string;
  /** The workspace is a new checkout each time, so only that name tells which project it is. */
  isRemote: boolean;
}

/** Everything that is settled before the first prompt. */
export interface Setup extends FrontendOptions {
  spec: RunSpec;
  secrets: Secrets;
  /** The user's own folder, as a real path. It identifies the project, wherever the environment does the work. */
  dir: string;
  /** Whoever uses it must close it. */
  environment: Environment;
  config: Config;
  policy: Policy;
  /** The same rules for `dir`, if the work happens elsewhere. The files that the user attaches come from there. */
  dirPolicy: Policy | undefined;
  project: Project;
  hooks: Hook[];
}

/** What a job has prepared for its agent before the rules are known. */
export interface JobPlace {
  /** The folder that `--dir` names, or the checkout if the user has no folder of their own. */
  dir: string;
  checkout: Checkout | undefined;
  /** The folder in which set-up saves its private home. */
  setupState: string;
}

/** Loads the config, the rules and the project, and creates the environment. */
export async function setUp(
  spec: RunSpec,
  frontend: FrontendOptions,
  secrets: Secrets,
  place?: JobPlace,
): Promise<Setup> {
  const { env } = frontend;
  registerSecrets(env, secrets);
  const dir = place?.dir ?? findWorkspace(spec.dir);
  const checkout = place?.checkout;
  const workspace = checkout?.workspace ?? dir;
  const inWorkspace = (own: PolicyOptions): PolicyOptions =>
    checkout ? { ...own, dir: workspace, root: undefined, checkout } : own;
  const found = await configure(spec, {
    dir,
    configRoot: frontend.configRoot ?? dir,
    workspace,
    env,
    secrets,
    sources: frontend.configSources,
    mayRead: (config, path) => Policy.create(inWorkspace(collectRules(spec, frontend, config, dir))).mayRead(path),
  });
  const { config, hooks, grants, restrictions, named, base } = found;
  const ownRules = { ...collectRules(spec, frontend, config, dir), grants, restrictions };
  ownRules.namedFiles.push(...hooks.ownFiles);
  const rules = inWorkspace(ownRules);
  const plain = Policy.create(rules);
  const project = await loadProject({ ...listProjectOptions(spec, frontend, config, plain, workspace), named, base });
  project.warnings.push(...found.warnings);
  project.unused.unshift(...found.unused);
  if (found.firstAgent) chooseDefaultAgent(found.firstAgent, config, project);
  const userSkills = [...project.commands.values()].flatMap(({ skill }) => skill ?? []);
  const readableFolders = [...project.skills.values(), ...userSkills]
    .map((skill) => dirname(skill.location))
    .filter((folder) => !isInside(workspace, folder) || rules.privateFolders.some((own) => isInside(own, folder)));
  const policy = readableFolders.length > 0 ? Policy.create({ ...rules, readableFolders }) : plain;
  const environment = createEnvironment(
    new HostEnvironment(workspace, checkout ? withoutRepositoryVariables(env) : env, secrets),
    spec,
    frontend,
    config,
    policy,
    hooks,
    place,
  );
  const dirPolicy = checkout && Policy.create({ ...ownRules, readableFolders });
  return { ...frontend, spec, secrets, dir, environment, config, policy, dirPolicy, project, hooks: hooks.hooks };
}

function listProjectOptions(
  spec: RunSpec,
  { env, checkModel }: FrontendOptions,
  config: Config,
  policy: Policy,
  dir: string,
): ProjectOptions {
  let inRepository: Policy | undefined;
  const openRepository = (): Policy =>
    policy.withRules({
      grants: [{ permission: 'external_directory', pattern: findRepositoryRoot(dir) ?? dir, action: 'allow' }],
    });
  return {
    dir,
    env,
    config,
    isolated: spec.isolated,
    trustWorkspace: spec.trustWorkspace,
    skills: spec.skill,
    mayRead: (path) => policy.mayRead(path),
    mayReadInRepository: (path) => (inRepository ??= openRepository()).mayRead(path),
    usualModel: spec.model ?? (env.TRUERUN_MODEL || config.model),
    mayUseModel: (model) => orUndefined(() => (checkModel?.(model), true)) ?? false,
  };
}

/** Takes the settings' agent as the default, unless the user has chosen one, or has rules that the change would lose or gain. */
function chooseDefaultAgent(name: string, config: Config, { agents, skipped, unused }: Project): void {
  const [build, chosen] = [agents.get('build'), agents.get(name)];
  const changesRules = build?.permission || build?.limits || build?.readOnly || (chosen?.trusted && chosen.permission);
  // One whose file is broken is taken too, so that the run fails and does not go on without its limits.
  if ((chosen || skipped.agent.has(name)) && !changesRules) config.default_agent ??= name;
  if (config.default_agent !== name)
    unused.push({ file: "Claude Code's settings", what: `the agent to start with (pass --agent ${name})` });
}

function createEnvironment(
  host: HostEnvironment,
  spec: RunSpec,
  { env, isAttended, hiddenFolders }: FrontendOptions,
  config: Config,
  policy: Policy,
  hooks: HookSources,
  { checkout, setupState }: Partial<JobPlace> = {},
): Environment {
  const serverWords = Object.values(config.mcp ?? {}).flatMap((server) =>
    server.type === 'local' && server.sandbox ? server.command : [],
  );
  // Where a person approves each command, that is the guard, unless an MCP server or a hook has asked for the sandbox.
  const isApproved = isAttended && policy.decide([{ permission: 'bash', patterns: ['*'] }]).action === 'ask';
  const isAskedFor = serverWords.length > 0 || hooks.hooks.some(({ sandbox }) => sandbox);
  if ((spec.sandbox ?? config.sandbox ?? (isApproved && !isAskedFor ? 'off' : 'on')) === 'off') return host;
  const programs = serverWords.filter((word) => isAbsolute(word) && orUndefined(() => statSync(word).isFile()));
  const forJob = {
    state: { restoreFrom: setupState },
    objectFolders: checkout?.objectFolders ?? listBorrowedObjects(host.dir),
    hiddenFolders,
    isPrivateCheckout: !!checkout,
  };
  return new SandboxEnvironment({ host, env, programs: [...programs, ...hooks.programs], ...forJob }, policy);
}

/** Makes this root span say whether commands are confined, and report the connections that are refused. */
export function recordSandbox(root: Root, { environment }: Setup): void {
  root.facts.attributes['truerun.sandbox'] = environment.isSandboxed ? 'on' : 'off';
  environment.refusals.reportTo((refusal) => root.emit({ type: 'network_refused', ...refusal }));
}

/** The real path of the folder that `--dir` names. */
export function findWorkspace(path = '.'): string {
  try {
    const dir = realpathSync.native(path);
    if (!statSync(dir).isDirectory()) throw new Error('it is not a folder');
    return dir;
  } catch (error) {
    const message = `Cannot work in ${path}: ${describeFileError(error)}. Give --dir a folder that exists.`;
    throw new Failure('invalid_input', message, 'INVOCATION_INVALID_DIRECTORY');
  }
}

function collectRules(spec: RunSpec, frontend: FrontendOptions, config: Config, dir: string): PolicyOptions {
  const { env, extraTools = [] } = frontend;
  const schemaFile = typeof spec.outputSchema === 'string' ? spec.outputSchema : undefined;
  const events = spec.events && resolve(spec.events);
  const asking = extraTools.filter(({ asks }) => asks).map(({ name }) => ({ [name]: 'ask' as const }));
  return {
    dir,
    root: frontend.rulesRoot,
    env,
    config: [...asking, config.permission ?? {}],
    allow: spec.allow,
    deny: spec.deny,
    privateFolders: [configFolder(env), dataFolder(env)].filter((folder) => folder !== undefined),
    namedFiles: [spec.config && resolve(spec.config), events, spec.outputResult, spec.sarif, schemaFile].flatMap(
      (path) => (path ? resolve(dir, path) : []),
    ),
    eventFiles: [...(events ? [events] : []), ...(frontend.printsEvents ? ['/dev/stdout'] : [])],
    editsOff: frontend.editsOff,
  };
}
