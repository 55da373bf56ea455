// What each kind of span knows about itself. The work fills in the optional fields as it learns them.
import type { Attributes, EventOf, NotReviewed } from '../protocol/events.ts';
import type { Cost } from '../protocol/usage.ts';

export interface InvocationFacts {
  kind: 'invocation';
  /** `run`, `acp`, `serve`, ... */
  command: string;
  resource: Attributes;
  attributes: Attributes;
  traceFlags: number;
  phase: EventOf<'invocation_error'>['phase'];
  sideEffects: boolean;
  denials: number;
  text?: string;
  output?: unknown;
  notReviewed?: NotReviewed[] | undefined;
}

export interface SessionFacts {
  kind: 'session';
  sessionID: string;
  agent: string;
  model: string;
  permissions: EventOf<'session_start'>['permissions'];
  /** Present on a child session. */
  child?: { parentSessionID: string; title: string };
  text?: string;
}

export interface AttemptFacts {
  kind: 'attempt';
  messageID: string;
  providerID: string;
  /** The provider's name in the GenAI conventions. */
  system: string;
  modelID: string;
  server?: URL;
  maxTokens?: number;
  contextWindow?: number;
  responseID?: string;
  responseModel?: string;
  secondsToFirstChunk?: number;
  finish?: string;
  rawFinish?: string;
  cost?: Cost | null;
  text: string;
}

export interface ToolFacts {
  kind: 'tool';
  tool: string;
  callID: string;
  input: unknown;
  /** False when the model made the name up, which makes it content. */
  known: boolean;
  background: boolean;
  output?: string;
  metadata?: Record<string, unknown>;
}

export interface CompactionFacts {
  kind: 'compaction';
  trigger: EventOf<'compaction_start'>['trigger'];
  summary?: string;
}

export type Facts = InvocationFacts | SessionFacts | AttemptFacts | ToolFacts | CompactionFacts;
