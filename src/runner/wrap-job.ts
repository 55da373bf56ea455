// A job whose agent is another program.
import { WrappedEngine, type WrappedProgram } from '../engines/wrapped/engine.ts';
import type { RunSpec } from '../options/spec.ts';
import { formatFlag, parseRuleFlag } from '../permissions/rules.ts';
import { Failure } from '../protocol/failure.ts';
import type { Commit, Root } from './invoke.ts';
import { andAfterwards, type JobOptions, runInWorkspace } from './job.ts';
import { runEngine } from './session-span.ts';
import type { Setup } from './setup.ts';

/** The permissions that the sandbox enforces. Every other one is about our own tools. */
const SANDBOX_PERMISSIONS = ['read', 'edit', 'external_directory', 'net', 'env'];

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
    refuseUnenforceable(setup);
    workspace?.requirePatch(undefined);
    const engine = new WrappedEngine(program, setup);
    const work = async (): Promise<undefined> => {
      root.facts.phase = 'bootstrap';
      // Set-up may install the program.
      const checks = await workspace?.prepare();
      await engine.prepare();
      await runEngine(root, engine, spec, checks);
    };
    return andAfterwards(root, work, [async () => engine.close(), () => setup.environment.close()]);
  });
}

/** The program runs its tools itself, so only the sandbox can hold it to a rule. */
function refuseUnenforceable({ spec, environment }: Setup): void {
  for (const rule of spec.deny) {
    const flag = formatFlag('deny', rule);
    if (!SANDBOX_PERMISSIONS.includes(parseRuleFlag('deny', rule).permission)) {
      const fix = `Deny one of ${SANDBOX_PERMISSIONS.join(', ')}, or give the program its own option for that.`;
      throw new Failure('invalid_input', `${flag} cannot be enforced on another program's tools. ${fix}`);
    }
    if (!environment.isSandboxed) {
      throw new Failure(
        'invalid_input',
        `${flag} can be enforced on another program only by the sandbox. Turn that on.`,
      );
    }
  }
}
