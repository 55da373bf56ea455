// The updates and questions for an editor, in a form common to both protocol versions. v1.ts and v2.ts render them.
import type * as acp from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { Diff } from '../../tools/diff.ts';
import type { Ending } from './ending.ts';

export type SessionState = 'running' | 'requires_action' | 'idle';
export type CallStatus = 'pending' | 'in_progress' | 'completed' | 'failed' | 'cancelled';

/** A tool call as an editor shows it. */
export interface CallDescription {
  toolCallId: string;
  title: string;
  kind: 'read' | 'edit' | 'search' | 'execute' | 'think' | 'fetch' | 'switch_mode' | 'other';
  name?: string;
  locations?: { path: string }[];
  rawInput?: unknown;
}

export interface CallProgress {
  toolCallId: string;
  status: CallStatus;
  text?: string | undefined;
  change?: (Diff & { path: string }) | undefined;
  /** The child session that the call runs. */
  child?: string | undefined;
}

/** An option of the session that the user can choose in the editor. */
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

/** A session update, before it is rendered for one version of the protocol. */
export type Update =
  | Common
  | { sessionUpdate: 'user'; messageId: string; content: acp.ContentBlock[]; replayed: boolean }
  /** It replaces what the client has under this id: a stored message, or nothing after an attempt that failed. */
  | { sessionUpdate: 'whole'; messageId: string; thought: boolean; content: Text[] }
  | { sessionUpdate: 'call'; call: CallDescription; progress: CallProgress }
  | { sessionUpdate: 'progress'; progress: CallProgress }
  | { sessionUpdate: 'state'; state: SessionState; background: string[]; ending?: Ending | undefined }
  | { sessionUpdate: 'child'; sessionId: string; title?: string; ending?: Ending }
  | { sessionUpdate: 'context'; used: number; size: number | undefined; cost: acp.Cost | undefined }
  /** The problem that a JetBrains failure record warned of is over. */
  | { sessionUpdate: 'recovered' }
  | { sessionUpdate: 'settings'; settings: Setting[] };

/** A request for the user's permission. */
export interface Question {
  call: CallDescription;
  title: string;
  options: { optionId: string; name: string; kind: `${'allow' | 'reject'}_${'once' | 'always'}` }[];
}

/** The connected editor: what it supports, and how to reach it. */
export interface Client {
  /** It takes failures as records of JetBrains' AIR extension. */
  wantsFailureRecords: boolean;
  /** A prompt that fails is answered with an error, which it shows. */
  getsErrorResponses: boolean;
  /** It can show child sessions. */
  showsChildSessions: boolean;
  /** It can be told of work that no prompt started. */
  acceptsUnpromptedWork: boolean;
  /** Resolves once the update has been written. */
  send(sessionId: string, update: Update): Promise<unknown>;
  /** The id of the option that the user chose, if any. */
  ask(sessionId: string, question: Question, signal: AbortSignal): Promise<unknown>;
}

type Text = { type: 'text'; text: string };

export const textBlock = (text: string): Text => ({ type: 'text', text });
