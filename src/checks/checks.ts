// `--check`: runs the user's commands on the agent's files, out of the agent's reach, and judges its work by them.
import { mkdtempSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { CheckFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Checkout } from '../environment/checkout.ts';
import type { Environment } from '../environment/environment.ts';
import { type Bytes, toBytes, toText } from '../environment/private-git.ts';
import type { PrivateFolder } from '../environment/sandbox/private-folder.ts';
import type { RunSpec } from '../options/spec.ts';
import type { Policy } from '../permissions/policy.ts';
import { Failure } from '../protocol/failure.ts';
import { shownPath } from '../util/paths.ts';
import { type ChangeTracker, findStatus } from './changes.ts';
import { type FailedCommand, runCommand } from './command.ts';
import { createObjection, describeChecks, describeViolations, type Findings } from './feedback.ts';
import { withFreshCopy, withoutFiles } from './folders.ts';
import { applyChanges, isSkipped } from './patch.ts';
import { ProtectedFiles, type Violation } from './protected-files.ts';
import type { Objection, Submission } from './rounds.ts';
import { isManifest, type SetupCommands } from './setup-commands.ts';
import { parseEntry } from './snapshots.ts';

export interface ChecksOptions {
  spec: Pick<RunSpec, 'check' | 'checkFirst' | 'checkTimeout' | 'unprotect'>;
  /** The agent's. Each round of checks gets a new one like it. */
  environment: Environment;
  policy: Policy;
  /** It has its baseline. */
  changes: ChangeTracker;
  /** Set in a private checkout. `pristine` is a copy of it as set-up left it. */
  checkout: (Checkout & { pristine: string }) | undefined;
  setup: SetupCommands | undefined;
  /** Where set-up saved its private home. */
  setupState: string;
  folder: PrivateFolder;
}

/** One run of all the commands. */
interface Pass extends Pick<CheckFacts, 'round' | 'variant'> {
  violations: Violation[];
  /** The saved private home that it starts from. */
  state: string;
}

export class Checks {
  readonly #options: ChecksOptions;
  readonly #protected: ProtectedFiles;
  /** The workspace's path from the root of the snapshots, with a slash at its end unless it is empty. */
  readonly #prefix: Bytes;
  #last: { changes: string; violations: Violation[]; objection: Objection | undefined } | undefined;

  constructor(options: ChecksOptions) {
    const { spec, environment, changes } = options;
    const { snapshots, baseline } = changes;
    this.#options = options;
    this.#prefix = toBytes(relative(snapshots.root, environment.dir)).replace(/.$/s, '$&/');
    this.#protected = new ProtectedFiles({
      dir: environment.dir,
      checks: spec.check,
      unprotect: spec.unprotect,
      existing: snapshots.files.map((path) => this.#toWorkspacePath(path)),
      read: (path) => snapshots.readSync(`${baseline}:${toText(this.#prefix)}${path}`),
    });
  }

  /** Why a file tool may not write this real path, if it may not. */
  refuseEdit(path: string): string | undefined {
    const name = shownPath(this.#options.environment.dir, path);
    // A file that a command has changed must be put back, with any tool.
    if (name === path || this.#last?.violations.some((violation) => violation.path === name)) return undefined;
    return this.#protected.refuseEdit(name);
  }

  /** Gives the note that joins the first prompt. Under `--check-first`, the work may turn out to be done already. */
  async begin(scope: Scope): Promise<{ isDone: boolean; note?: string }> {
    const { spec, changes, checkout } = this.#options;
    if (!spec.checkFirst) {
      // Whether this machine can give a sandbox is found out before the first model call.
      await this.#options.environment.prepareInBackground();
      return { isDone: false, note: describeChecks(spec.check, !!checkout, []) };
    }
    await this.#options.environment.stopCommands();
    await changes.pause();
    const { commands } = await this.#runRound(scope, 0, [], []);
    if (commands.length === 0) return { isDone: true };
    await this.#resumeAgent();
    return { isDone: false, note: describeChecks(spec.check, !!checkout, commands) };
  }

  async judge(scope: Scope, { round, answer }: Submission): Promise<Objection | undefined> {
    const { environment, changes } = this.#options;
    await scope.abandonChildren();
    await environment.stopCommands();
    await changes.pause();
    const differences = changes.sinceBaseline;
    const state = JSON.stringify(differences);
    // An agent that had no turn left for a repair need not be checked again.
    if (!answer && this.#last?.changes === state) return this.#last.objection;

    const entries = new Map(differences.map(({ path, after }) => [this.#toWorkspacePath(path), after]));
    const files = differences.map((each) => ({ path: this.#toWorkspacePath(each.path), status: findStatus(each) }));
    const violations = this.#protected.findViolations(files, (path) => {
      const entry = entries.get(path);
      return entry === undefined ? undefined : changes.snapshots.readSync(parseEntry(entry).id);
    });
    const newTests = violations.length > 0 ? [] : this.#protected.findNewTests(files);
    const findings = await this.#runRound(scope, round, violations, newTests);
    const objection = findings.commands.length + violations.length > 0 ? createObjection(scope, findings) : undefined;
    this.#last = { changes: state, violations, objection };
    if (objection) await this.#resumeAgent();
    return objection;
  }

  /** A check that the agent had changed, as to `jest -u`, ran on its behalf. So it answers for what that did to the tests. */
  #resumeAgent(): Promise<void> {
    const wasChanged = !!this.#last?.violations.length;
    return this.#options.changes.resume({
      othersWrote: !this.#options.checkout,
      isAgents: (path) => wasChanged && this.#protected.covers(this.#toWorkspacePath(path)),
    });
  }

  /** In a private checkout, the commands get the files that set-up left and the patch, and nothing else. */
  #runRound(scope: Scope, round: number, violations: Violation[], newTests: string[]): Promise<Findings> {
    const { checkout, changes, policy, setup, setupState, folder } = this.#options;
    const pass = { round, violations, state: setupState };
    if (!checkout) return this.#runPasses(scope, pass, newTests);
    return withFreshCopy(checkout.root, checkout.pristine, folder, scope.signal, async () => {
      const patched = changes.sinceBaseline.filter((each) => !isSkipped(changes.snapshots, each, policy));
      await applyChanges(changes.snapshots, patched);
      // Changed scripts are not run with set-up's network.
      if (setup && violations.length === 0 && patched.some(({ path }) => isManifest(path))) {
        pass.state = join(mkdtempSync(join(folder.path, 'round-')), 'state');
        const failed = await setup.runAgain(scope, { restoreFrom: setupState, saveTo: pass.state });
        if (failed) return { commands: [failed], violations, leftOut: [] };
      }
      return this.#runPasses(scope, pass, newTests);
    });
  }

  /** The pass without the new tests comes first, so that none of them has had a chance to change what it sees. */
  async #runPasses(scope: Scope, pass: Pass, newTests: string[]): Promise<Findings> {
    const { changes, folder } = this.#options;
    const { violations } = pass;
    if (newTests.length > 0) {
      const names = new Set(newTests);
      const files = changes.sinceBaseline.flatMap(({ path }) =>
        names.has(this.#toWorkspacePath(path)) ? changes.snapshots.locate(path) : [],
      );
      const commands = await withoutFiles(files, folder, scope.signal, () =>
        this.#runPass(scope, { ...pass, variant: 'without_new_tests' }),
      );
      if (commands.length > 0) return { commands, violations, leftOut: newTests };
    }
    return { commands: await this.#runPass(scope, pass), violations, leftOut: [] };
  }

  /** Runs the commands in order, in one new environment, so that one may use what another has built or started. */
  async #runPass(scope: Scope, pass: Pass): Promise<FailedCommand[]> {
    const { spec, policy, checkout } = this.#options;
    const environment = this.#options.environment.fork({
      policy: policy.withWritableWorkspace(),
      state: { restoreFrom: pass.state },
    });
    const failed: FailedCommand[] = [];
    try {
      await environment.prepare();
      for (const command of spec.check) {
        const failure = await this.#runCheck(scope, command, pass, environment);
        if (failure) failed.push(failure);
      }
    } finally {
      await environment.close();
    }
    // A check runs the agent's code, which must not leave a workflow or a hook in the user's own folder.
    if (!checkout) await environment.checkProtectedPaths();
    return failed;
  }

  /** Gives the command's own failure. Its span also fails while a protected file differs. */
  async #runCheck(
    scope: Scope,
    command: string,
    pass: Pass,
    environment: Environment,
  ): Promise<FailedCommand | undefined> {
    const { round, variant, violations } = pass;
    const { checkTimeout } = this.#options.spec;
    const facts: CheckFacts = { kind: 'check', command, round, variant };
    const late = `The check \`${command}\` was stopped after ${checkTimeout / 1000}s, the limit of --check-timeout.`;
    const outcome = await scope.child(facts, async (span) => {
      const timer =
        checkTimeout > 0 ? setTimeout(() => span.abort(new Failure('check_failed', late)), checkTimeout) : undefined;
      await runCommand(span, environment).finally(() => clearTimeout(timer));
      if (facts.exitCode === 0 && violations.length > 0) {
        throw new Failure('check_failed', describeViolations(violations), 'protected_file');
      }
    });
    scope.signal.throwIfAborted();
    if (!(outcome instanceof Failure) || outcome.code === 'protected_file') return undefined;
    if (outcome.reason !== 'check_failed') throw outcome;
    return { message: outcome.message, output: facts.output ?? '' };
  }

  #toWorkspacePath(path: Bytes): string {
    return toText(path.slice(this.#prefix.length));
  }
}
