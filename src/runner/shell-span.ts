// Runs a !`command` span of a command's template, in the run's environment and in a span like a step of set-up.
import { quoteEnd } from '../checks/setup-commands.ts';
import type { SetupFacts } from '../core/facts.ts';
import { toTraceVariables } from '../core/trace-context.ts';
import { startShell } from '../environment/shell.ts';
import type { Policy } from '../permissions/policy.ts';
import { Failure, unwrap } from '../protocol/failure.ts';
import { truncate } from '../tools/output.ts';
import { findBuiltinTool } from '../tools/registry.ts';
import { withTimeout } from '../util/abort.ts';
import { MIB, readAll } from '../util/bytes.ts';
import { errorMessage } from '../util/errors.ts';
import { oneLine } from '../util/text.ts';
import type { Root } from './invoke.ts';
import type { Setup } from './setup.ts';

const MAX_OUTPUT_BYTES = 4 * MIB;
const TIMEOUT_MS = 120_000;

/** The arguments reach the shell as `$ARGUMENTS` and `$1` to `$9`, so they are never a part of the command. */
export async function runShellSpan(
  root: Root,
  { environment: shared, secrets }: Setup,
  policy: Policy,
  command: string,
  args: { all: string; words: readonly string[] },
): Promise<string> {
  const named = `The shell span \`${oneLine(secrets.mask(command), 200)}\``;
  const access = await findBuiltinTool('bash')!.access({ command }, shared.dir, shared.isSandboxed);
  // Trust answers the question that the defaults ask, and lifts no restriction.
  const answered = policy.withRules({ grants: [{ permission: 'bash', pattern: '*', action: 'allow' }] });
  const { action, fix } = answered.decide(access);
  if (action !== 'allow') throw new Failure('invalid_input', `${named} may not run. ${fix}`);

  const words = args.words.slice(0, 9);
  const variables = Object.fromEntries(words.map((word, at) => [`TRUERUN_ARGUMENT_${at + 1}`, word]));
  const line = `set -- ${Object.keys(variables)
    .map((name) => `"$${name}"`)
    .join(' ')}; ${command}`;
  const facts: SetupFacts = { kind: 'setup', command };
  const outcome = await root.child(facts, async (span) => {
    await span.waitForSinks();
    root.facts.sideEffects = true;
    // The agent's own sandbox starts later, with what set-up has left in the private home.
    const environment = shared.fork({ policy, state: {} });
    try {
      const env = {
        ...variables,
        ...(command.includes('ARGUMENTS') && { ARGUMENTS: args.all }),
        ...toTraceVariables(span.traceContext),
      };
      const shell = await startShell(environment, line, environment.dir, env);
      const reading = readAll(shell.output, MAX_OUTPUT_BYTES, 'make it print less').catch((error: unknown) => {
        throw new Failure('setup_failed', `${named} has output that cannot be used: ${errorMessage(error)}.`);
      });
      const late = new Failure('setup_failed', `${named} did not end within ${TIMEOUT_MS / 1000} s.`);
      const [bytes, exitCode] = await withTimeout(TIMEOUT_MS, late, span.signal, () =>
        Promise.all([reading, shell.exitCode]),
      );
      const output = secrets.mask(bytes.toString()).trimEnd();
      Object.assign(facts, { exitCode, output: truncate(output) });
      if (exitCode !== 0) throw new Failure('setup_failed', `${named} exited with ${exitCode}.${quoteEnd(output)}`);
      await environment.checkProtectedPaths();
      return output;
    } finally {
      await environment.close();
    }
  });
  return unwrap(outcome);
}
