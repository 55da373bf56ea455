import { Failure } from '../../protocol/failure.ts';
import type { Conversation, PromptOptions } from '../../runner/conversation.ts';
import type { Root } from '../../runner/invoke.ts';
import { ClientChannel } from './channel.ts';
import type { Client, SlashCommand } from './client.ts';
import { listCommands } from './commands.ts';
import type { Ending } from './ending.ts';
import { runForegroundWork } from './foreground-work.ts';
import { type AcpOutputs, type OpenInvocation, SessionInvocations } from './invocations.ts';
import { Prompt, PromptQueue, type PromptRequest } from './prompts.ts';
import type { SessionContext } from './session-context.ts';
import { ModeAndModel } from './settings.ts';
import { toCallStatus } from './tool-calls.ts';

const cancellation = (): Failure => new Failure('cancelled', 'The client cancelled the work.');

/** A session that is open on this connection. It does one piece of foreground work at a time. */
export class LiveSession implements SessionContext {
  readonly conversation: Conversation;
  readonly channel: ClientChannel;
  readonly settings: ModeAndModel;
  readonly commands: SlashCommand[];
  readonly queue: PromptQueue;
  readonly invocations: SessionInvocations;
  /** Set once it has begun to close. */
  closed: Promise<void> | undefined;
  #work: { run: OpenInvocation; prompt: Prompt | undefined } | undefined;
  #title: string | undefined;

  constructor(conversation: Conversation, client: Client, outputs: AcpOutputs) {
    const { setup, session, inbox } = conversation;
    this.conversation = conversation;
    this.channel = new ClientChannel(client, session, setup.secrets);
    this.settings = new ModeAndModel(conversation);
    this.commands = listCommands(setup.project);
    this.queue = new PromptQueue(conversation, this.channel);
    this.invocations = new SessionInvocations(setup, this.channel, outputs);
    this.#title = session.settings.title;
    inbox.listen(() => this.#startNextWork());
  }

  get promptOptions(): PromptOptions {
    return {
      agent: this.settings.agent.name,
      ask: (request) => this.invocations.ask(request),
      detach: (callID, work) => this.#detach(callID, work),
    };
  }

  /** Queues a prompt. If this throws, the running work is not affected. `signal` is that of the request. */
  submit(request: PromptRequest, signal: AbortSignal): Prompt {
    const prompt = new Prompt(request, (name) => this.commands.some((command) => command.name === name));
    this.queue.add(prompt);
    const withdraw = (): void => {
      const isOnlyWaiting = this.#work?.prompt !== prompt && this.queue.waiting.includes(prompt);
      if (isOnlyWaiting) this.queue.drop(prompt, { stopReason: 'cancelled' });
      else this.cancel();
    };
    signal.addEventListener('abort', withdraw);
    void prompt.ended.then(() => signal.removeEventListener('abort', withdraw));
    this.#startNextWork();
    return prompt;
  }

  /** Ends the foreground work and the prompts that wait. Background work goes on. */
  cancel(cause: Failure = cancellation()): void {
    this.queue.deferBackgroundResults();
    this.queue.recall();
    const others = this.queue.waiting.filter((prompt) => prompt !== this.#work?.prompt);
    for (const prompt of others) this.queue.drop(prompt, { stopReason: 'cancelled' });
    this.#work?.run.abort(cause, cause.reason === 'cancelled');
  }

  async choose(id: string, value: unknown): Promise<void> {
    await this.settings.choose(id, value);
    // A prompt that follows was meant for the new choice, so it does not join work that runs under the old one.
    this.queue.stopJoining();
  }

  async switchMode(mode: string): Promise<void> {
    await this.choose('mode', mode);
    this.channel.send({ sessionUpdate: 'settings', settings: this.settings.list() });
  }

  /** Stops all work and every process, and releases the session. Nothing is sent for it afterwards. */
  close(cause: Failure = cancellation()): Promise<void> {
    const close = async (): Promise<void> => {
      this.cancel(cause);
      await this.invocations.abort(cause);
      const { hooks } = this.conversation;
      if (hooks?.awaitsEnd) await this.invocations.start((root) => hooks.endSession(root), {}).result;
      await this.conversation.close();
      this.channel.closed = true;
    };
    return (this.closed ??= close());
  }

  #startNextWork(): void {
    if (this.#work || this.closed) return;
    const [prompt] = this.queue.waiting;
    if (!prompt && !(this.queue.hasBackgroundResults && this.channel.client.acceptsUnpromptedWork)) return;
    // Work that fails before it has read the background results must not be started again for them. A command may not
    // read them at all, so they stay pending after one.
    if (!prompt?.command) this.queue.deferBackgroundResults();
    this.channel.reportState('running');
    const run = this.invocations.start((root) => runForegroundWork(this, root, prompt), {
      traceContext: prompt?.traceContext,
    });
    this.#work = { run, prompt };
    void run.result.then((result) => {
      if (result.terminalReason === 'lost') this.conversation.tools.restartServers();
      this.#finish(prompt, run.updates.ending(result));
    });
  }

  /** The one place where foreground work ends, whatever its kind. */
  #finish(prompt: Prompt | undefined, ending: Ending): void {
    const { channel, queue } = this;
    const refused = !!prompt && queue.waiting.includes(prompt);
    const { jetbrains, quota } = ending._meta!;
    const { title } = this.conversation.session.settings;
    if (title !== this.#title) channel.send({ sessionUpdate: 'session_info_update', title: (this.#title = title) });
    const isShownAsError = refused || (!!prompt && channel.client.getsErrorResponses);
    if (ending.error && !jetbrains && !isShownAsError) channel.say(ending.error.message);
    if (jetbrains && !prompt) channel.send({ sessionUpdate: 'session_info_update', _meta: { jetbrains } });
    channel.reportState('idle', prompt ? ending : { ...ending, _meta: { quota } });
    queue.recall();
    if (refused) queue.drop(prompt, ending);
    queue.settle(ending);
    this.#work = undefined;
    this.#startNextWork();
  }

  /** Runs a background call in an invocation of its own, and keeps the client informed of it. */
  async #detach<T>(backgroundCallID: string, work: (root: Root) => Promise<T>): Promise<T | undefined> {
    const { channel } = this;
    let outcome: T | undefined;
    channel.background.add(backgroundCallID);
    channel.reportState();
    const { traceContext } = this.#work?.prompt ?? {};
    const recordAndWork = async (root: Root): Promise<void> => {
      this.conversation.recordBackground(root);
      outcome = await work(root);
    };
    const run = this.invocations.start(recordAndWork, { backgroundCallID, traceContext });
    const { terminalReason } = await run.result;
    if (!run.updates.calls.backgroundCallStarted) {
      channel.send({
        sessionUpdate: 'progress',
        progress: { toolCallId: backgroundCallID, status: toCallStatus(terminalReason) },
      });
    }
    if (terminalReason === 'lost') this.conversation.tools.restartServers();
    channel.background.delete(backgroundCallID);
    channel.reportState();
    return outcome;
  }
}
