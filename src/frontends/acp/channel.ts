import type { Secrets } from '../../core/secrets.ts';
import type { Session } from '../../session/session.ts';
import { unlessAborted } from '../../util/abort.ts';
import { newID } from '../../util/ids.ts';
import { type Client, type Question, type SessionState, textBlock, type Update } from './client.ts';
import type { Ending } from './ending.ts';

/** All that one session says to the client goes through here, in order and with its keys masked. */
export class ClientChannel {
  readonly client: Client;
  readonly sessionId: string;
  readonly dir: string;
  /** The ids of the calls that run in the background. */
  readonly background: Set<string> = new Set();
  state: SessionState = 'idle';
  /** What the session has cost so far, as far as prices are known. */
  costUSD = 0;
  closed = false;
  readonly #secrets: Secrets;
  #written: Promise<unknown> = Promise.resolve();

  constructor(client: Client, { id, dir, entries }: Session, secrets: Secrets) {
    this.client = client;
    this.sessionId = id;
    this.dir = dir;
    this.#secrets = secrets;
    for (const entry of entries) if (entry.type === 'message') this.costUSD += entry.costUSD ?? 0;
  }

  /** `to` is the session or one of its children. A write fails only when the connection ends, which ends the work. */
  send(update: Update, to: string = this.sessionId): void {
    if (this.closed) return;
    const sent = this.client.send(to, this.#secrets.serialize(update).value).catch(() => {});
    // A client that cannot show an update is done with it at once, while earlier ones may still be waiting.
    this.#written = this.#written.then(() => sent);
  }

  /** Sends a message from truerun itself, not from a model. */
  say(text: string): void {
    this.send({ sessionUpdate: 'agent_message_chunk', messageId: newID('msg'), content: textBlock(text) });
  }

  /** Sends the session's state. Without an ending, this says nothing about how any work ended. */
  reportState(state: SessionState = this.state, ending?: Ending): void {
    this.state = state;
    this.send({ sessionUpdate: 'state', state, background: [...this.background], ending });
  }

  /** Returns the option that the user chose. After an error, or an answer that was not offered, there is none. */
  async ask(
    question: Question,
    signal: AbortSignal,
    to: string = this.sessionId,
  ): Promise<Question['options'][0] | undefined> {
    const masked = this.#secrets.serialize(question).value;
    const chosen = await unlessAborted(signal, () => this.client.ask(to, masked, signal).catch(() => {}));
    return question.options.find(({ optionId }) => optionId === chosen);
  }

  async drained(): Promise<void> {
    await this.#written;
  }
}
