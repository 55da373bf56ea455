// What the core says to an editor, whichever version of the protocol it speaks. v1.ts and v2.ts render it.
import type * as acp from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { Diff } from '../../tools/diff.ts';
import type { Ending } from './ending.ts';

export type State = 'running' | 'requires_action' | 'idle';
export type CallStatus = 'pending' | 'in_progress' | 'completed' | 'failed' | 'cancelled';

export interface Call {
  toolCallId: string;
  title: string;
  kind: 'read' | 'edit' | 'search' | 'execute' | 'think' | 'fetch' | 'switch_mode' | 'other';
  name?: string;
  locations?: { path: string }[];
  rawInput?: unknown;
}

export interface Progress {
  toolCallId: string;
  status: CallStatus;
  text?: string | undefined;
  change?: (Diff & { path: string }) | undefined;
  /** The child session that the call runs. */
  child?: string | undefined;
}

export interface Setting {
  id: 'mode' | 'model';
  name: string;
  currentValue: string;
  options: { value: string; name: string; description?: string }[];
}

export interface SlashCommand {
  name: string;
  description: string;
  hint?: string | undefined;
}

/** These have the same shape in both versions. */
type Common =
  | { sessionUpdate: 'agent_message_chunk' | 'agent_thought_chunk'; messageId: string; content: Text }
  | { sessionUpdate: 'session_info_update'; title?: string; _meta?: Record<string, unknown> }
  | { sessionUpdate: 'notice'; severity: 'warning'; title: string }
  | { sessionUpdate: 'compaction_update'; compactionId: string; status: CallStatus; summary?: Text[]; error?: string };

export type Update =
  | Common
  | { sessionUpdate: 'user'; messageId: string; content: acp.ContentBlock[]; replayed: boolean }
  /** It replaces what the client has under this id: a stored message, or nothing after an attempt that failed. */
  | { sessionUpdate: 'whole'; messageId: string; thought: boolean; content: Text[] }
  | { sessionUpdate: 'call'; call: Call; progress: Progress }
  | { sessionUpdate: 'progress'; progress: Progress }
  | { sessionUpdate: 'state'; state: State; background: string[]; ending?: Ending | undefined }
  | { sessionUpdate: 'child'; sessionId: string; title?: string; ending?: Ending }
  | { sessionUpdate: 'context'; used: number; size: number | undefined; cost: acp.Cost | undefined }
  /** The trouble that an AIR record warned of is over. */
  | { sessionUpdate: 'recovered' }
  | { sessionUpdate: 'settings'; settings: Setting[] };

export interface Question {
  call: Call;
  title: string;
  options: { optionId: string; name: string; kind: `${'allow' | 'reject'}_${'once' | 'always'}` }[];
}

export interface Client {
  /** It takes failures as records of JetBrains' AIR extension. */
  air: boolean;
  /** It can show child sessions. */
  children: boolean;
  /** It can be told of work that no prompt started. */
  wakes: boolean;
  /** Resolves once the update has been written. */
  send(sessionId: string, update: Update): Promise<unknown>;
  /** The id of the option that the user chose, if any. */
  ask(sessionId: string, question: Question, signal: AbortSignal): Promise<unknown>;
}

type Text = { type: 'text'; text: string };

export const textBlock = (text: string): Text => ({ type: 'text', text });
