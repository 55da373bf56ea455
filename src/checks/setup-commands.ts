// `--setup`: the commands that prepare a workspace, such as `npm ci`. They may reach more hosts than the agent.
import type { SetupFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Environment, SavedState } from '../environment/environment.ts';
import type { Policy } from '../permissions/policy.ts';
import { isDeniedByName } from '../permissions/sandbox-access.ts';
import { Failure } from '../protocol/failure.ts';
import { type FailedCommand, runCommand } from './command.ts';

/** The files that say what set-up installs. */
const MANIFESTS = [
  /^(package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(lock|workspace)\.yaml|bun\.lockb?|deno\.(jsonc?|lock))$/,
  /^(pyproject\.toml|setup\.(py|cfg)|.*(requirements|constraints).*\.(txt|in)|Pipfile(\.lock)?|(poetry|uv|pdm)\.lock|pylock.*\.toml|environment\.ya?ml)$/,
  /^(go\.(mod|sum|work(\.sum)?)|Cargo\.(toml|lock)|pom\.xml|.*\.gradle(\.kts)?|gradle\.(properties|lockfile)|.*\.versions\.toml)$/,
  /^(Gemfile(\.lock)?|.*\.gemspec|composer\.(json|lock)|mix\.(exs|lock)|pubspec\.(yaml|lock)|.*\.[cf]sproj|packages\.lock\.json)$/,
];

/** Whether the file says which packages a project installs. */
export function isManifest(path: string): boolean {
  const name = path.slice(path.lastIndexOf('/') + 1);
  return MANIFESTS.some((names) => names.test(name)) || /(^|\/)requirements\/[^/]+\.txt$/.test(path);
}

const MAX_QUOTED_LINES = 10;

export class SetupCommands {
  readonly #commands: readonly string[];
  readonly #environment: Environment;
  readonly #policy: Policy;
  /** The hosts that the first run reached. */
  readonly #reached = new Set<string>();

  constructor(commands: readonly string[], environment: Environment, policy: Policy) {
    this.#commands = commands;
    this.#environment = environment;
    this.#policy = policy;
  }

  /** Runs them before the agent, and saves the private home that they leave. It throws `setup_failed`. */
  async run(scope: Scope, saveTo: string): Promise<void> {
    const failed = await this.#runAll(scope, { saveTo }, (host, port) => {
      if (isDeniedByName(this.#policy, 'net', `${host}:${port}`)) return false;
      this.#reached.add(`${host}:${port}`);
      return true;
    });
    if (failed) throw new Failure('setup_failed', `${failed.message}${quoteEnd(failed.output)}`);
  }

  /** Runs them on the agent's manifests, which could name any host. So they may reach only those of the first run. */
  runAgain(scope: Scope, state: SavedState): Promise<FailedCommand | undefined> {
    return this.#runAll(scope, state, (host, port) => this.#reached.has(`${host}:${port}`));
  }

  async #runAll(
    scope: Scope,
    state: SavedState,
    allowsHost: (host: string, port: number) => boolean,
  ): Promise<FailedCommand | undefined> {
    const environment = this.#environment.fork({ policy: this.#policy, state, allowsHost });
    try {
      await environment.prepare();
      for (const command of this.#commands) {
        const facts: SetupFacts = { kind: 'setup', command };
        const outcome = await scope.child(facts, (span) => runCommand(span, environment));
        scope.signal.throwIfAborted();
        if (!(outcome instanceof Failure)) continue;
        if (!facts.exitCode) throw outcome;
        return { message: outcome.message, output: facts.output ?? '' };
      }
      return undefined;
    } finally {
      await environment.close();
    }
  }
}

/** A sentence that quotes the last lines of a command's output. It is empty if there was none. */
export function quoteEnd(output: string): string {
  const end = output.trimEnd().split('\n').slice(-MAX_QUOTED_LINES).join('\n');
  return end && ` Its output ends:\n${end}`;
}
