// A job whose agent is another program.
import { WrappedEngine, type WrappedProgram } from '../engines/wrapped/engine.ts';
import type { RunSpec } from '../options/spec.ts';
import { formatFlag, parseRuleFlag, parseRules, SANDBOX_PERMISSIONS } from '../permissions/rules.ts';
import { Failure } from '../protocol/failure.ts';
import type { Commit, Root } from './invoke.ts';
import { findLateMessages, type JobOptions, runInWorkspace, withCleanup } from './job.ts';
import { runEngine } from './session-span.ts';
import type { Setup } from './setup.ts';

/** Runs a program as the agent, from start to end. */
export function runWrapJob(
  root: Root,
  spec: RunSpec,
  options: JobOptions,
  program: WrappedProgram,
): Promise<Commit | undefined> {
  if (!program.command[0]) {
    throw new Failure(
      'invalid_input',
      'No program was given. Name one, as in: truerun wrap -- claude -p "Fix the test"',
    );
  }
  return runInWorkspace(root, spec, options, async (setup, workspace) => {
    checkRules(root, setup);
    if (setup.hooks.length > 0)
      root.warn("The config's hooks do not run for another program. Put them in its own settings.");
    workspace?.requirePatch(undefined);
    const engine = new WrappedEngine(program, setup);
    const work = async (): Promise<undefined> => {
      root.facts.phase = 'bootstrap';
      // Set-up may install the program.
      const checks = await workspace?.prepare();
      await engine.prepare();
      await runEngine(root, engine, spec, { checks, lateMessages: findLateMessages(setup, workspace) });
    };
    return withCleanup(root, work, [async () => engine.close(), () => setup.environment.close()]);
  });
}

/** The program runs its tools itself, so only the sandbox can hold it to a rule. */
function checkRules(root: Root, { spec, config, environment, policy }: Setup): void {
  const isEnforced = (permission: string): boolean =>
    environment.isSandboxed && SANDBOX_PERMISSIONS.includes(permission);
  const why = `Only the sandbox can hold another program to a rule, and only to those for ${SANDBOX_PERMISSIONS.join(', ')}.`;
  const flag = spec.deny.find((rule) => !isEnforced(parseRuleFlag('deny', rule).permission));
  if (flag !== undefined) {
    throw new Failure(
      'invalid_input',
      `${formatFlag('deny', flag)} cannot be enforced. ${why} Use the program's own option for this.`,
    );
  }
  // The same config serves `run`, so its rules for our own tools are no error.
  const denied = [...parseRules(config.permission), ...policy.restrictions].filter(
    ({ action, permission }) => action === 'deny' && !isEnforced(permission),
  );
  const names = [...new Set(denied.map(({ permission }) => permission))];
  if (names.length > 0) root.warn(`The config's denials for ${names.join(', ')} do not apply to this program. ${why}`);
}
