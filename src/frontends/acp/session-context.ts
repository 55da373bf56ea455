import type { Conversation, PromptOptions } from '../../runner/conversation.ts';
import type { ClientChannel } from './channel.ts';
import type { PromptQueue } from './prompts.ts';
import type { ModeAndModel } from './settings.ts';

/** The parts of an open session that its foreground work and its slash commands use. */
export interface SessionContext {
  readonly conversation: Conversation;
  readonly channel: ClientChannel;
  readonly settings: ModeAndModel;
  readonly queue: PromptQueue;
  /** What every prompt runs with: the current mode, and the client as the one who answers questions. */
  readonly promptOptions: PromptOptions;
  /** Changes the mode, and tells the client. */
  switchMode(mode: string): Promise<void>;
}
