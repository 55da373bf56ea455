// A job whose agent is another program.
import { WrappedEngine, type WrappedProgram } from '../engines/wrapped/engine.ts';
import type { RunSpec } from '../options/spec.ts';
import { formatFlag, parseRuleFlag } from '../permissions/rules.ts';
import { Failure } from '../protocol/failure.ts';
import { unlessAborted } from '../util/abort.ts';
import { type Root, withDeadline } from './invoke.ts';
import { runEngine } from './session-span.ts';
import { type FrontendOptions, recordSandbox, type Setup, setUp } from './setup.ts';

/** The permissions that the sandbox enforces. Every other one is about our own tools. */
const SANDBOX_PERMISSIONS = ['read', 'edit', 'external_directory', 'net', 'env'];

/** Runs a program as the agent, from start to end. */
export function runWrapJob(
  root: Root,
  spec: RunSpec,
  options: FrontendOptions,
  program: WrappedProgram,
): Promise<void> {
  if (!program.command[0]) {
    throw new Failure(
      'invalid_input',
      'No program was given. Name one, as in: truerun wrap -- claude -p "Fix the test"',
    );
  }
  return withDeadline(root, spec.timeout, async () => {
    const setup = await unlessAborted(root.signal, () => setUp(spec, options, root.feed.secrets));
    recordSandbox(root, setup);
    refuseUnenforceable(setup);
    const engine = new WrappedEngine(program, setup);
    try {
      root.facts.phase = 'bootstrap';
      await engine.prepare();
      await runEngine(root, engine, spec);
    } finally {
      engine.close();
      await setup.environment.close();
    }
    await setup.environment.checkProtectedPaths();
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
