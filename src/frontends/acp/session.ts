import { Failure } from '../../protocol/failure.ts';
import type { Conversation } from '../../runner/conversation.ts';
import type { Root } from '../../runner/invoke.ts';
import { Channel } from './channel.ts';
import type { Client, SlashCommand } from './client.ts';
import { commandsOf } from './commands.ts';
import type { Ending } from './ending.ts';
import { Prompt, type PromptRequest } from './prompt.ts';
import { Queue } from './queue.ts';
import { type Run, Runs, type Surroundings } from './runs.ts';
import { Settings } from './settings.ts';
import { statusOf } from './tools.ts';
import { perform } from './work.ts';

const cancellation = (): Failure => new Failure('cancelled', 'The client cancelled the work.');

/** A session that is open on this connection. It does one piece of foreground work at a time. */
export class LiveSession {
  readonly conversation: Conversation;
  readonly channel: Channel;
  readonly settings: Settings;
  readonly commands: SlashCommand[];
  readonly queue: Queue;
  readonly runs: Runs;
  /** Set once it has begun to close. */
  closed: Promise<void> | undefined;
  #work: { run: Run; prompt: Prompt | undefined } | undefined;
  #title: string | undefined;

  constructor(conversation: Conversation, client: Client, surroundings: Surroundings) {
    const { setup, session, inbox } = conversation;
    this.conversation = conversation;
    this.channel = new Channel(client, session, setup.secrets);
    this.settings = new Settings(conversation);
    this.commands = commandsOf(setup.project);
    this.queue = new Queue(conversation, this.channel);
    this.runs = new Runs(setup, this.channel, surroundings);
    this.#title = session.settings.title;
    conversation.ask = (request) => this.runs.ask(request);
    conversation.detach = (callID, work) => this.#detach(callID, work);
    inbox.onArrival = () => this.#next();
  }

  /** What this throws ends no work. `signal` is the request's own. */
  submit(request: PromptRequest, signal: AbortSignal): Prompt {
    const prompt = new Prompt(request, (name) => this.commands.some((command) => command.name === name));
    this.queue.add(prompt);
    const withdraw = (): void => {
      const apart = this.#work?.prompt !== prompt && this.queue.waiting.includes(prompt);
      if (apart) this.queue.drop(prompt, { stopReason: 'cancelled' });
      else this.cancel();
    };
    signal.addEventListener('abort', withdraw);
    void prompt.ended.then(() => signal.removeEventListener('abort', withdraw));
    this.#next();
    return prompt;
  }

  /** Ends the foreground work and the prompts that wait. Background work goes on. */
  cancel(cause: Failure = cancellation()): void {
    this.queue.quieten();
    this.queue.recall();
    const others = this.queue.waiting.filter((prompt) => prompt !== this.#work?.prompt);
    for (const prompt of others) this.queue.drop(prompt, { stopReason: 'cancelled' });
    this.#work?.run.abort(cause, cause.reason === 'cancelled');
  }

  async choose(id: string, value: unknown): Promise<void> {
    await this.settings.choose(id, value);
    // A prompt that follows was meant for the new choice, so it does not join work that runs under the old one.
    this.queue.shut();
  }

  /** A change of our own, which the client must hear of. */
  async switchMode(mode: string): Promise<void> {
    await this.choose('mode', mode);
    this.channel.send({ sessionUpdate: 'settings', settings: this.settings.list() });
  }

  /** Stops all work and every process, and releases the session. Nothing is sent for it afterwards. */
  close(cause: Failure = cancellation()): Promise<void> {
    const close = async (): Promise<void> => {
      this.cancel(cause);
      await this.runs.abort(cause);
      await this.conversation.close();
      this.channel.closed = true;
    };
    return (this.closed ??= close());
  }

  #next(): void {
    if (this.#work || this.closed) return;
    const [prompt] = this.queue.waiting;
    if (!prompt && !(this.queue.hasNews && this.channel.client.wakes)) return;
    // Work that fails before it has read the news must not be started again for it. A command may not read it at all.
    if (!prompt?.command) this.queue.quieten();
    this.channel.report('running');
    const run = this.runs.start((root) => perform(this, root, prompt), { traceparent: prompt?.traceparent });
    this.#work = { run, prompt };
    void run.result.then((result) => {
      if (result.terminalReason === 'lost') this.conversation.tools.restartServers();
      this.#finish(prompt, run.projection.ending(result));
    });
  }

  /** The one place where foreground work ends, whatever its kind. */
  #finish(prompt: Prompt | undefined, ending: Ending): void {
    const { channel, queue } = this;
    const refused = !!prompt && queue.waiting.includes(prompt);
    const { jetbrains, quota } = ending._meta!;
    const { title } = this.conversation.session.settings;
    if (title !== this.#title) channel.send({ sessionUpdate: 'session_info_update', title: (this.#title = title) });
    if (ending.error && !jetbrains && !refused) channel.say(ending.error.message);
    if (jetbrains && !prompt) channel.send({ sessionUpdate: 'session_info_update', _meta: { jetbrains } });
    channel.report('idle', prompt ? ending : { ...ending, _meta: { quota } });
    queue.recall();
    if (refused) queue.drop(prompt, ending);
    queue.settle(ending);
    this.#work = undefined;
    this.#next();
  }

  async #detach<T>(job: string, work: (root: Root) => Promise<T>): Promise<T | undefined> {
    const { channel } = this;
    let outcome: T | undefined;
    channel.background.add(job);
    channel.report();
    const { traceparent } = this.#work?.prompt ?? {};
    const run = this.runs.start(async (root) => void (outcome = await work(root)), { job, traceparent });
    const { terminalReason } = await run.result;
    if (!run.projection.calls.tookOver) {
      channel.send({ sessionUpdate: 'progress', progress: { toolCallId: job, status: statusOf(terminalReason) } });
    }
    if (terminalReason === 'lost') this.conversation.tools.restartServers();
    channel.background.delete(job);
    channel.report();
    return outcome;
  }
}
