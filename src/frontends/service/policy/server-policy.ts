// What a server or a worker allows, from its flags and from the last good version of its config.
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { Secrets } from '../../../core/secrets.ts';
import { scenarios } from '../../../model/providers/script/scenarios.ts';
import { configuredModels, loadConfig, readConfigSources } from '../../../options/config/load.ts';
import { listIncludedFiles } from '../../../options/config/parse.ts';
import type { RunSpec } from '../../../options/spec.ts';
import type { Policy } from '../../../permissions/policy.ts';
import { Failure } from '../../../protocol/failure.ts';
import { findAgent } from '../../../runner/selection.ts';
import { findWorkspace, type Setup, setUp } from '../../../runner/setup.ts';
import { configFolder, dataFolder, type Env } from '../../../util/env.ts';
import { errorMessage, orUndefined } from '../../../util/errors.ts';
import { isInside, realPath } from '../../../util/paths.ts';
import { type Caller, Callers } from './callers.ts';
import { type ConfigVersion, watchConfig } from './config-watcher.ts';

export interface PolicySettings {
  spec: RunSpec;
  /** More models that a request may name. */
  offered: string[];
  env: Env;
  /** The operator's. A worker has none, and does not read the tenants in its config. */
  token: string | undefined;
  /** Whether this process executes runs, as a server with a shared queue does not. */
  executesRuns: boolean;
}

/** All that follows from one version of the config. */
interface PolicyState {
  version: ConfigVersion;
  setup: Setup;
  models: Set<unknown>;
  callers: Callers | undefined;
}

/** The folders, models, permissions and limits that a server allows, and who may ask for them. */
export class ServerPolicy {
  /** A real path. */
  readonly root: string;
  readonly env: Env;
  readonly #settings: PolicySettings;
  #state: PolicyState;

  /** A bad config fails here, before any request is taken. */
  static async create(settings: PolicySettings): Promise<ServerPolicy> {
    const version = await readVersion(settings, findWorkspace(settings.spec.dir));
    return new ServerPolicy(settings, await loadState(settings, version));
  }

  private constructor(settings: PolicySettings, state: PolicyState) {
    this.root = state.setup.dir;
    this.env = settings.env;
    this.#settings = settings;
    this.#state = state;
  }

  /** The set-up of a run that has only the server's own flags. */
  get setup(): Setup {
    return this.#state.setup;
  }

  /** Only a server has them. */
  get callers(): Callers {
    return this.#state.callers!;
  }

  get defaultModel(): string | undefined {
    return findDefaultModel(this.setup);
  }

  /** From now on, takes up each valid change of the config and then calls `onChange`. */
  watch(warn: (message: string) => void, onChange?: () => void): void {
    void watchConfig({
      current: this.#state.version,
      read: () => readVersion(this.#settings, this.root),
      apply: async (version) => {
        const { spec } = this.#settings;
        this.#state = await loadState({ ...this.#settings, spec: { ...spec, dir: this.root } }, version);
        onChange?.();
      },
      warn,
    });
  }

  /** The real path of a folder that a run may work in. It must be at or beneath `base`, where its name starts. */
  resolveFolder(dir: string, base: string = this.root): string {
    const real = realPath(base, dir);
    const ours = [configFolder(this.env), dataFolder(this.env)].flatMap((own) => (own ? realPath(own, '.') : []));
    const within = isInside(base, real) && !ours.some((own) => isInside(own, real));
    if (within && orUndefined(() => statSync(real).isDirectory())) return real;
    // Every case gets the same message, so that a caller learns nothing about what is outside its folder.
    const where = base === this.root ? "the server's --dir" : 'your own folder';
    throw refusal(`dir "${dir}" is no folder that a run may work in. Name one beneath ${where}.`);
  }

  listModels(caller?: Caller): string[] {
    return caller?.models ?? [...this.#state.models].map(String).filter((name) => !isScriptFile(name));
  }

  /** An engine may need other models, so a tenant with a list of models gets only the engines that are named for it. */
  listEngines({ engines, models }: Caller): string[] {
    return engines ?? (models ? [] : Object.keys(this.setup.config.engines ?? {}));
  }

  checkRequestedModel(model: string | undefined): void {
    if (model === undefined) return;
    if (isScriptFile(model)) throw refusal('A request cannot name a script file. Leave model out.');
    this.checkModel(model);
  }

  checkModel(model: unknown): void {
    if (this.#state.models.has(model)) return;
    const offered = this.listModels().join(', ');
    throw refusal(`This server does not offer ${String(model)}. Use one of ${offered}, or add it with --offer-model.`);
  }
}

async function readVersion({ spec, env }: PolicySettings, dir: string): Promise<ConfigVersion> {
  const sources = await readConfigSources({ dir, env, file: spec.config && resolve(spec.config) });
  const included = sources
    .flatMap((source) => listIncludedFiles(source, env))
    .map((path) => orUndefined(() => statSync(path)))
    .map((stats) => [stats?.ino, stats?.size, stats?.ctimeMs]);
  return { sources, fingerprint: JSON.stringify([sources, included]) };
}

async function loadState(settings: PolicySettings, version: ConfigVersion): Promise<PolicyState> {
  const { spec, offered, env, token } = settings;
  const { sources } = version;
  const setup = await setUp(spec, { env, editsOff: true, configSources: sources }, new Secrets());
  findAgent(setup, spec.agent);
  const models = listOfferedModels(setup, offered);
  if (token === undefined) return { version, setup, models, callers: undefined };

  const { dir, secrets } = setup;
  const callers = new Callers(await loadConfig({ dir, env, secrets, sources, withTenants: true }), token, dir);
  const state = { version, setup, models, callers };
  for (const tenant of callers.tenants) checkTenant(tenant, state);
  if (callers.tenants.length > 0) await requireSandbox(setup, settings.executesRuns);
  return state;
}

/** Throws if a tenant's settings do not fit the server's. */
function checkTenant({ name, dir, deny, models = [], engines = [] }: Caller, state: PolicyState): void {
  const { setup, version } = state;
  const fault = (key: string, problem: string): Failure => refusal(`tenants.${name}.${key} ${problem}`);
  const model = models.find((each) => !state.models.has(each));
  if (model) throw fault('models', `has ${model}, which this server does not offer. Add it with --offer-model.`);
  const engine = engines.find((each) => !Object.hasOwn(setup.config.engines ?? {}, each));
  if (engine) throw fault('engines', `has ${engine}, which is not under "engines". Add it there.`);
  try {
    capPermissions(setup, deny);
  } catch (error) {
    throw fault('deny', `is not valid: ${errorMessage(error)}`);
  }
  // A tenant who could write one of these files could make itself any other tenant.
  const files = version.sources.flatMap((source) => [
    ...(source.isOutsideWorkspace === undefined ? [] : [source.name]),
    ...listIncludedFiles(source, setup.env),
  ]);
  const exposed = dir && files.find((file) => [file, realPath('/', file)].some((path) => isInside(dir, path)));
  if (exposed) throw fault('dir', `holds ${exposed}, which is part of the server's config. Move that file out of it.`);
}

/** A tenant's command with no sandbox could read every other tenant's files and token. */
async function requireSandbox(setup: Setup, executesRuns: boolean): Promise<void> {
  const allowsBash = capPermissions(setup, undefined).best('bash').action === 'allow';
  if (!allowsBash && Object.keys(setup.config.engines ?? {}).length === 0) return;
  const what = allowsBash ? 'allows bash' : 'has engines';
  const problem = `A server with tenants that ${what} needs the sandbox to keep them apart.`;
  if (!setup.environment.isSandboxed) {
    throw refusal(`${problem} Turn the sandbox on, or ${allowsBash ? 'do not allow bash' : 'remove "engines"'}.`);
  }
  if (!executesRuns) return;
  try {
    await setup.environment.prepareInBackground();
  } catch (error) {
    throw new Failure('setup_failed', `${problem} ${errorMessage(error)}`);
  } finally {
    await setup.environment.close();
  }
}

/** The permissions of a request. Whichever agent it chooses gets no more than the server's own agent has. */
export function capPermissions(setup: Setup, deny: string[] | undefined): Policy {
  const own = findAgent(setup, setup.spec.agent);
  return setup.policy.forAgent({ ...own, deny }).forChild(own);
}

/** The models that a request may name. */
function listOfferedModels(setup: Setup, offered: string[]): Set<unknown> {
  const { spec, config, project } = setup;
  const usual = findDefaultModel(setup);
  const definitions = [
    ...[...project.agents.values()].filter(({ trusted }) => trusted),
    ...[...project.commands.values()].filter(({ trusted }) => trusted),
  ];
  // A server with no real model is there to be tried out.
  const isTrial = usual === undefined || usual.startsWith('script/');
  const scripts = isTrial ? Object.keys(scenarios).map((name) => `script/${name}`) : [];
  const named = [usual, config.model, ...spec.fallbackModel, ...definitions.map(({ model }) => model)];
  return new Set([...named.filter(Boolean), ...offered, ...configuredModels(config), ...scripts]);
}

function findDefaultModel({ spec, env, config }: Setup): string | undefined {
  return (spec.model as string | undefined) ?? (env.TRUERUN_MODEL || config.model);
}

function isScriptFile(model: string): boolean {
  return model.startsWith('script/') && !Object.hasOwn(scenarios, model.slice('script/'.length));
}

/** The failure for a request or a config that the service does not accept. */
export function refusal(message: string): Failure {
  return new Failure('invalid_input', message);
}
