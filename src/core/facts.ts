// What each kind of span knows about itself. The work fills in the optional fields as it learns them.
import type { Attributes, Change, CheckResult, EventOf, Labels, NotReviewed } from '../protocol/events.ts';
import type { Cost } from '../protocol/usage.ts';

/** A message in the form of the GenAI conventions. */
export interface GenAIMessage {
  role: string;
  parts: { type: string; content?: string; [field: string]: unknown }[];
  finish_reason?: string | undefined;
}

export interface InvocationFacts {
  kind: 'invocation';
  /** `run`, `acp`, `serve`, ... */
  command: string;
  resource: Attributes;
  attributes: Attributes;
  traceFlags: number;
  /** The caller's `tracestate`. */
  traceState?: string | undefined;
  /** The root session's. */
  prompts?: GenAIMessage[] | undefined;
  phase: EventOf<'invocation_error'>['phase'];
  sideEffects: boolean;
  denials: number;
  text?: string;
  output?: unknown;
  /** A wrapped program's own exit code. */
  agentExitCode?: number | undefined;
  notReviewed?: NotReviewed[] | undefined;
  labels?: Labels | undefined;
  /** The service's tenant that the run belongs to. */
  tenant?: string | undefined;
  /** When the run joined a queue, in milliseconds since 1970. The root span starts then. */
  queuedAt?: number | undefined;
  /** How long it waited there. The scope fills this in when the wait ends. */
  queuedMs?: number | undefined;
  /** The results of the latest round. The scope fills this in as each check span ends. */
  checks?: CheckResult[] | undefined;
  changes?: Change[] | undefined;
  /** The run worked in a private checkout, so its edits and commands need not count as side effects. */
  privateCheckout?: boolean | undefined;
}

export interface SessionFacts {
  kind: 'session';
  sessionID: string;
  agent: string;
  model: string;
  permissions: EventOf<'session_start'>['permissions'];
  /** Present on a child session. */
  child?: { parentSessionID: string; title: string };
  /** What the agent was asked. It is kept only when content is captured. */
  prompts?: GenAIMessage[];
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
  /** False if a wrapped program asked for the whole reply at once. */
  stream?: boolean;
  /** A wrapped program made the call beside its conversation, as for a title. It never decides how the session ends. */
  side?: true | undefined;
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
  /** Set once the call has gone to an MCP server. */
  mcp?: McpLink | undefined;
}

/** What is known of the connection to an MCP server. */
export interface McpLink {
  server: string;
  /** A local server has none. */
  url?: URL | undefined;
  protocolVersion?: string | undefined;
  sessionID?: string | undefined;
}

/** An MCP server's start, until it has listed its tools. It stands beneath the root, or for a restart beneath a call. */
export interface McpFacts {
  kind: 'mcp';
  link: McpLink;
}

export interface CompactionFacts {
  kind: 'compaction';
  trigger: EventOf<'compaction_start'>['trigger'];
  summary?: string;
}

/** The wait for a worker. It is the root's first child. */
export interface QueueFacts {
  kind: 'queue';
}

/** What the spans that run one of the user's commands have in common. The command and its output are content. */
interface CommandRun {
  command: string;
  /** It stays unset, or is null, if the command did not start or was stopped. */
  exitCode?: number | null | undefined;
  output?: string | undefined;
}

/** It stands beneath the root or the session. Unless its exit code is 0, it ends as `check_failed`. */
export interface CheckFacts extends CommandRun {
  kind: 'check';
  /** 0 before the agent has worked, and then 1, 2, ... Every check span of the last round must pass. */
  round: number;
  /** Names an extra run of the command in the same round, such as `without_new_tests`. It is not content. */
  variant?: string | undefined;
}

/** It stands beneath the root, or beneath the session when a check needs it. Unless its exit code is 0, it fails. */
export interface SetupFacts extends CommandRun {
  kind: 'setup';
}

/** It stands beneath the root, a session or a tool call. Its exit code alone does not fail it. */
export interface HookFacts extends CommandRun {
  kind: 'hook';
  /** Such as `PreToolUse`. */
  event: string;
  /** One word of ours, such as `allow` or `block`. It is not content. */
  decision?: string | undefined;
}

export type CommandFacts = CheckFacts | SetupFacts | HookFacts;

export type Facts =
  | InvocationFacts
  | SessionFacts
  | AttemptFacts
  | ToolFacts
  | CompactionFacts
  | QueueFacts
  | McpFacts
  | CommandFacts;

export function isCommand(facts: Facts): facts is CommandFacts {
  return facts.kind === 'check' || facts.kind === 'setup' || facts.kind === 'hook';
}
