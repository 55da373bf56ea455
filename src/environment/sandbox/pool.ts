// The sandboxes of one run. There is one, unless an agent has other rules than the first: it then gets its own.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { SANDBOX_PERMISSIONS } from '../../permissions/rules.ts';
import { Failure } from '../../protocol/failure.ts';
import { type Env, homeFolder } from '../../util/env.ts';
import { isInside, shownPath } from '../../util/paths.ts';
import type {
  AgentNeeds,
  CommandResult,
  ForkOptions,
  PrivateHome,
  ProcessRequest,
  RunningProcess,
  SavedState,
} from '../environment.ts';
import type { HostEnvironment } from '../host.ts';
import { explainFailure } from './explain.ts';
import { deriveNetworkRules, PROXY_PORT } from './network.ts';
import type { OutsideFolders } from './plan.ts';
import { createPrivateFolder, type PrivateFolder } from './private-folder.ts';
import { findViolations, toViolationFailure } from './protected-paths.ts';
import { proxyVariables } from './proxy.ts';
import { Sandbox } from './sandbox.ts';
import { restoreState, saveState } from './saved-state.ts';
import { filterVariables } from './variables.ts';

/** For a user who has no home folder, as in some containers. */
const FALLBACK_HOME = '/home/sandbox';
/** In a new home folder npm looks for its own updates, which would be reported as a refused connection in every run. */
const OFFLINE_DEFAULTS = { npm_config_update_notifier: 'false' };

export interface PoolOptions extends OutsideFolders {
  host: HostEnvironment;
  /** All of the user's variables. */
  env: Env;
  /** Programs that the user has named and that must run inside, by absolute path. */
  programs: string[];
  state?: SavedState | undefined;
  allowsHost?: ForkOptions['allowsHost'];
}

/** The sandbox for one set of rules. It is started again if it breaks, with the same home and /tmp. */
interface Slot {
  policy: Policy;
  name: string;
  /** The last start that was asked for. Each waits for the one before it. */
  opening: Promise<unknown>;
  sandbox?: Sandbox;
  hasRunCommand: boolean;
  agent?: AgentNeeds;
}

export class SandboxPool {
  readonly #host: HostEnvironment;
  readonly #env: Env;
  readonly #options: PoolOptions;
  readonly #home: string;
  readonly #slots = new Map<string, Slot>();
  readonly #closing = new AbortController();
  /** The files that file tools have written, and the violations that have been reported. */
  readonly #accepted: string[] = [];
  /** Violations in sandboxes that have since been replaced. */
  readonly #violations: string[] = [];
  #folder: Promise<PrivateFolder> | undefined;

  constructor(options: PoolOptions) {
    const { host, env } = options;
    this.#host = host;
    this.#env = env;
    this.#options = options;
    const home = homeFolder(env);
    this.#home = home && home !== '/' ? home : FALLBACK_HOME;
  }

  /** The sandbox for these rules, which is started if it is not running. */
  open(policy: Policy): Promise<Sandbox> {
    const slot = this.#findSlot(policy);
    const opening = slot.opening.then(() => (slot.sandbox?.isIntact ? slot.sandbox : this.#restart(slot)));
    slot.opening = opening.catch(() => {});
    return opening;
  }

  /** The sandbox for these rules will show the agent's programs, and lead to its gateway. It must not have started. */
  async admitAgent(policy: Policy, needs: AgentNeeds): Promise<PrivateHome> {
    const slot = this.#findSlot(policy);
    slot.agent = needs;
    const folder = await this.#findFolder(slot);
    await restoreState(this.#options.state ?? {}, folder, this.#closing.signal);
    const home = join(folder, 'home');
    mkdirSync(home, { recursive: true });
    return { home, homeInside: this.#home };
  }

  async start(policy: Policy, request: ProcessRequest): Promise<RunningProcess> {
    const sandbox = await this.open(policy);
    this.#findSlot(policy).hasRunCommand = true;
    return sandbox.start({ ...request, env: { ...this.#listVariables(policy), ...request.env } });
  }

  /**
   * A command in the background could swap a folder for a link while a helper walks it, so the helper runs inside too.
   * It gives nothing where no command could do that.
   */
  async startHelper(policy: Policy, request: ProcessRequest): Promise<RunningProcess | undefined> {
    const slots = [this.#findSlot(policy), ...this.#slots.values()];
    const used = slots.find(({ hasRunCommand, sandbox }) => hasRunCommand && sandbox?.opens(request.cwd));
    return used && (await this.open(used.policy)).start(request);
  }

  explainFailure(policy: Policy, result: CommandResult): string[] {
    const { sandbox } = this.#findSlot(policy);
    if (!sandbox) return [];
    const given = this.#listVariables(policy);
    const withheld = Object.keys(this.#env).filter((name) => !(name in given));
    const roots = [...sandbox.plan.trees.keys()];
    return explainFailure(result, { mounts: sandbox.mounts, policy, workspace: this.#host.dir, roots, withheld });
  }

  announceEdit(path: string): void {
    // The kernel drops a mount when the file beneath it is replaced, which would show the file to running commands.
    if ([...this.#slots.values()].some(({ sandbox }) => sandbox?.mounts.find(path)?.kind === 'hiddenFile')) {
      const name = shownPath(this.#host.dir, path);
      throw new Failure(
        'tool_error',
        `The sandbox hides ${name}, so it cannot be changed. Allow it to be read as well.`,
      );
    }
    for (const { sandbox } of this.#slots.values()) sandbox?.noteEdit(path);
    this.#accepted.push(path);
  }

  async checkProtectedPaths(): Promise<void> {
    for (const slot of this.#slots.values()) await this.#collectViolations(slot);
    const paths = this.#violations.splice(0).filter((path) => !this.#accepted.some((file) => isInside(path, file)));
    this.#accepted.push(...paths);
    if (paths.length > 0) throw toViolationFailure(paths, this.#host.dir);
  }

  /** The next command starts its sandbox again. */
  async stopCommands(): Promise<void> {
    await Promise.all([...this.#slots.values()].map((slot) => slot.opening.then(() => slot.sandbox?.close())));
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error('The run has ended.'));
    await this.stopCommands();
    const folder = await this.#folder?.catch(() => undefined);
    const saveTo = this.#options.state?.saveTo;
    if (folder && saveTo) saveState(join(folder.path, '0'), saveTo);
    await folder?.remove();
  }

  #findSlot(policy: Policy): Slot {
    const key = policy.describeRules(SANDBOX_PERMISSIONS);
    const name = String(this.#slots.size);
    if (!this.#slots.has(key)) this.#slots.set(key, { policy, name, opening: Promise.resolve(), hasRunCommand: false });
    return this.#slots.get(key)!;
  }

  async #findFolder({ name }: Slot): Promise<string> {
    return join((await (this.#folder ??= createPrivateFolder(this.#env, this.#host.dir))).path, name);
  }

  async #restart(slot: Slot): Promise<Sandbox> {
    const { signal } = this.#closing;
    signal.throwIfAborted();
    await slot.sandbox?.close();
    // The next plan would take what the old sandbox created for the user's own.
    await this.#collectViolations(slot);
    const [workspace, env] = [this.#host.dir, this.#env];
    const folder = await this.#findFolder(slot);
    const { policy, agent } = slot;
    const { programs, objectFolders, hiddenFolders, state, allowsHost } = this.#options;
    const savedLayers = await restoreState(state ?? {}, folder, signal);
    const network = deriveNetworkRules(policy, this.#host.refusals, allowsHost);
    if (agent) network.services.push({ port: agent.port, target: agent.accept });
    const earlierEdits = this.#accepted.length;
    slot.sandbox = await Sandbox.start({
      policy,
      workspace,
      env,
      home: this.#home,
      folder,
      network,
      programs: [...programs, ...(agent?.programs ?? [])],
      objectFolders,
      hiddenFolders,
      keepsCaches: state?.saveTo !== undefined,
      savedLayers,
      signal,
    });
    for (const path of this.#accepted.slice(earlierEdits)) slot.sandbox.noteEdit(path);
    return slot.sandbox;
  }

  async #collectViolations({ sandbox, policy, hasRunCommand }: Slot): Promise<void> {
    if (sandbox && hasRunCommand) this.#violations.push(...(await findViolations(sandbox.plan, policy)));
  }

  #listVariables(policy: Policy): Env {
    const own = filterVariables(this.#env, this.#host.variables, policy);
    return {
      ...OFFLINE_DEFAULTS,
      ...own,
      HOME: this.#home,
      ...proxyVariables(PROXY_PORT, own, policy.best('net').action === 'allow'),
    };
  }
}
