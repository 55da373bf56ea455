// The engine of `truerun wrap`: another maker's agent, which reaches its model only through our gateway.
import { statSync } from 'node:fs';
import { basename, isAbsolute } from 'node:path';
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { toTraceVariables } from '../../core/trace-context.ts';
import type { Environment } from '../../environment/environment.ts';
import type { Config } from '../../options/config/schema.ts';
import type { RunSpec } from '../../options/spec.ts';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import { unlessAborted } from '../../util/abort.ts';
import { type Env, homeFolder } from '../../util/env.ts';
import { errorMessage, orUndefined } from '../../util/errors.ts';
import { newID } from '../../util/ids.ts';
import { Budget, type FrontendLimits } from '../budget.ts';
import type { Answer, RootEngine } from '../engine.ts';
import type { Mailbox } from '../mailbox.ts';
import { findAgentRow, type Launch, type Prepared } from './agents/index.ts';
import { Gateway } from './gateway.ts';
import { createOutputFile } from './output-file.ts';
import { locateProgram, mayWriteToPipe, prependInput, type ProgramStdio, startProgram } from './program.ts';
import { findPrompt } from './prompt.ts';
import { ReplayModels } from './replay.ts';
import { Round, type RoundContext } from './round.ts';
import { Upstreams } from './upstreams.ts';
import type { RequestMessage } from './wires/wire.ts';

/** A program to run as the agent. */
export interface WrappedProgram {
  command: readonly string[];
  stdio: ProgramStdio;
}

export interface WrappedOptions extends FrontendLimits {
  spec: RunSpec;
  config: Config;
  env: Env;
  policy: Policy;
  environment: Environment;
  mailbox?: Mailbox | undefined;
  checkModel?: RoundContext['checkModel'];
}

export class WrappedEngine implements RootEngine {
  readonly facts: SessionFacts;
  readonly #program: WrappedProgram;
  readonly #options: WrappedOptions;
  readonly #context: RoundContext;
  readonly #upstreams: Upstreams;
  readonly #allowsWebTools: boolean;
  readonly #gateway: Gateway;
  #hasSoughtPrompt = false;
  #launch!: Prepared & { program: string; homes: Pick<Launch, 'home' | 'homeInside'> };

  /** Throws `auth` if there is no key. Call `prepare` next, and `close` in the end. */
  constructor(program: WrappedProgram, options: WrappedOptions) {
    const { spec, config, env, policy } = options;
    const { command } = program;
    this.#program = program;
    this.#options = options;
    this.#upstreams = new Upstreams(config, env);
    this.#allowsWebTools = policy.decide([{ permission: 'net', patterns: ['*'] }]).action === 'allow';
    this.#gateway = new Gateway(this.#upstreams, this.#allowsWebTools);
    const agent = findAgentRow(command);
    const finalTool = [...spec.finalTool, ...(agent.finalTools ?? [])];
    this.#context = {
      spec: { ...spec, finalTool },
      budget: new Budget(spec, options),
      agent,
      models: new ReplayModels(config),
      checkModel: options.checkModel,
      onMainRequest: (scope, messages) => this.#recordPrompt(scope, messages),
    };
    // The program chooses its model, so only its calls can name it.
    this.facts = {
      kind: 'session',
      sessionID: newID('ses'),
      agent: basename(command[0]!),
      model: 'unknown',
      permissions: [],
    };
  }

  get canFollowUp(): boolean {
    return this.#context.agent.resume?.(this.#launch.args, '') !== undefined;
  }

  /** Opens the gateway, gives the program its settings, and gets the environment ready. */
  async prepare(): Promise<void> {
    const { env, environment } = this.#options;
    const { command } = this.#program;
    const program = locateProgram(command[0]!, env, environment.dir);
    // An interpreter's script must be there too.
    const scripts = command
      .slice(1, 2)
      .filter((word) => isAbsolute(word) && orUndefined(() => statSync(word).isFile()));
    const port = await this.#gateway.listen();
    const accept = this.#gateway.accept.bind(this.#gateway);
    const homes = await environment.admitAgent({ programs: [program, ...scripts], port, accept });
    const { providers } = this.#upstreams;
    const upstreams = Object.fromEntries(providers.map((id) => [id, this.#upstreams.find(id)!.baseURL]));
    const prepared = await this.#context.agent.prepare({
      ...homes,
      command,
      gateway: {
        origin: `http://127.0.0.1:${port}`,
        key: this.#gateway.key,
        providers,
        upstreams,
        allowsWebTools: this.#allowsWebTools,
      },
      env,
      userHome: homeFolder(env) ?? homes.home,
      sandboxed: environment.isSandboxed,
    });
    const direct = environment.isSandboxed ? {} : bypassProxy(env);
    this.#launch = { program, homes, args: prepared.args, env: { ...direct, ...prepared.env } };
    await environment.prepare();
  }

  run(scope: Scope<SessionFacts>, note?: string): Promise<Answer> {
    const { stdio } = this.#program;
    // The agents that we know add their stdin to their prompt. Of any other program we cannot tell.
    const stdin = note !== undefined && this.canFollowUp ? prependInput(`${note}\n\n`, stdio.stdin) : stdio.stdin;
    return this.#runRound(scope, this.#launch.args, { ...stdio, stdin });
  }

  followUp(scope: Scope<SessionFacts>, message: string): Promise<Answer> {
    const { args, stdin } = this.#context.agent.resume!(this.#launch.args, scope.feed.secrets.mask(message))!;
    return this.#runRound(scope, args, { ...this.#program.stdio, stdin: prependInput(stdin, undefined) });
  }

  answerMessages(scope: Scope<SessionFacts>): Promise<Answer> {
    const { unread } = this.#options.mailbox!;
    const messages = [...unread];
    unread.clear();
    for (const { id, text } of messages) this.#emitUserMessage(scope, id, text);
    return this.followUp(scope, messages.map(({ text }) => text).join('\n\n'));
  }

  close(): void {
    this.#gateway.close();
  }

  /** Only the first request is searched, since later ones hold tools' output and the checks' too. */
  #recordPrompt(scope: Scope<SessionFacts>, messages: RequestMessage[]): void {
    if (this.#hasSoughtPrompt) return;
    this.#hasSoughtPrompt = true;
    const prompt = findPrompt(this.#program.command.slice(1), messages);
    if (prompt !== undefined) this.#emitUserMessage(scope, newID('msg'), prompt);
  }

  #emitUserMessage(scope: Scope<SessionFacts>, messageID: string, text: string): void {
    const { agent, model } = this.facts;
    const sequenceNum = scope.sessionPosition.nextSequenceNum();
    scope.emit({ type: 'user_message', messageID, agent, model, parts: [{ type: 'text', text }], sequenceNum });
  }

  async #runRound(scope: Scope<SessionFacts>, args: string[], stdio: ProgramStdio): Promise<Answer> {
    const { environment } = this.#options;
    const { root } = scope;
    const { program: path, homes, env } = this.#launch;
    const round = new Round(scope, this.#context);
    await scope.waitForSinks();
    this.#gateway.listener = round;
    // We see only the tool calls that a model asked for, so we cannot vouch that the program changed nothing.
    root.facts.sideEffects = true;
    const request = {
      program: path,
      args,
      cwd: environment.dir,
      env: { ...env, ...toTraceVariables(scope.traceContext) },
    };
    const needsFile = this.#context.agent.exitsBeforeFlush && mayWriteToPipe(environment, stdio);
    const file = needsFile ? await createOutputFile(homes) : undefined;
    const program = await startProgram(environment, request, stdio, (failure) => root.abort(failure), file).catch(
      async (error: unknown) => {
        await file?.remove();
        throw new Failure('setup_failed', `${path} did not start: ${errorMessage(error)}`);
      },
    );
    void this.#context.models.preload(this.#upstreams);
    await unlessAborted(round.signal, () => program.exitCode).catch(() => {});
    const stopped = program.stop();
    const exitCode = (root.facts.agentExitCode = await program.exitCode);
    await stopped;
    this.#gateway.disconnect();
    return round.finish(exitCode);
  }
}

/** The user's proxy cannot reach our loopback, and must not see the stand-in key. */
function bypassProxy(env: Env): Env {
  if (!Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name))) return {};
  const hosts = [env.no_proxy ?? env.NO_PROXY, '127.0.0.1'].filter(Boolean).join(',');
  return hosts.startsWith('*,') ? {} : { no_proxy: hosts, NO_PROXY: hosts };
}
