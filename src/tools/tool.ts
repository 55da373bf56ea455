import type { JSONSchema7 } from '@ai-sdk/provider';
import { z } from 'zod';
import type { McpLink } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Secrets } from '../core/secrets.ts';
import type { TraceContext } from '../core/trace-context.ts';
import type { Environment, RunningProcess } from '../environment/environment.ts';
import type { Access } from '../permissions/access.ts';
import type { Project } from '../project/types.ts';
import type { EventBody } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import type { FileView } from '../session/file-view.ts';
import { refuseUnknownArguments } from './unknown-arguments.ts';

/** What the run gives to one tool call. */
export interface ToolContext {
  callID: string;
  /** The workspace, as a real path. */
  dir: string;
  environment: Environment;
  project: Project;
  /** Names this call's span, for a process or a server that the call reaches. */
  traceContext: TraceContext;
  /** Runs work in a span beneath this call's. */
  child: Scope['child'];
  signal: AbortSignal;
  /** The folder that records each edit while it is under way, so that a later run can clean up after a kill. */
  editJournal: string | undefined;
  /** The real path that an argument of this call leads to. It throws if that is no longer the path that was judged. */
  resolvePath(path: string, locate?: (dir: string, path: string) => string): string;
  /** Whether a search may show the file at this real path. `searched` is the folder that the call was permitted. */
  mayShow(path: string, searched?: string): boolean;
  /** Asks for more permissions in the middle of a call, as on a redirect. It throws `tool_denied` when refused. */
  authorize(access: Access[]): Promise<void>;
  /** What this session has seen of the file's content as it last saw it. The path is as in a `FileView`. */
  fileViews(path: string): FileView[];
  secrets: Secrets;
  emit(event: EventBody): void;
  /** Lets the model read this call's output while it runs in the background. */
  shareOutput(read: ReadOutput): void;
  /** Runs a child session beneath this call. */
  delegate(task: Task): Promise<ToolResult>;
}

/** Gives the output since the last read. If that does not hold the text `awaited`, it gives nothing and reads nothing. */
export type ReadOutput = (awaited?: string) => Promise<string | undefined>;

/** A call of `edit` or `write`. */
export interface EquivalentEdit {
  tool: Tool;
  input: Record<string, unknown>;
}

/** The arguments of the `task` tool. */
export interface Task {
  description: string;
  prompt: string;
  subagent_type: string;
  task_id?: string | undefined;
  background?: boolean | undefined;
}

export interface ToolResult {
  /** What the model reads. */
  output: string;
  /** Images and PDFs for the model to see, in base64. */
  media?: { mediaType: string; data: string }[];
  /** For front ends; the model never sees it. */
  metadata?: Record<string, unknown>;
  /** What the call started, which may still run after it, as with `&` in a command. */
  leftover?: Pick<RunningProcess, 'isRunning' | 'stop'> & { readOutput: ReadOutput | undefined };
  /** What the model now knows of files. It is stored with the result. */
  views?: FileView[] | undefined;
}

/** A tool fails by throwing. A `Failure` gives its own reason, and anything else is a `tool_error`. */
export interface Tool<Input = unknown> {
  name: string;
  description: string;
  parameters: JSONSchema7;
  /** The permission that rules name it by. */
  permission: string;
  /** What its calls do, which decides how a front end shows them. */
  kind?: 'read' | 'edit' | 'search' | 'execute' | 'fetch' | 'delegate';
  /** The argument that says what a call is about, such as its command or its file. */
  subject?: string;
  /** Lines for the end of its description that depend on the project. With none, the project does not get the tool. */
  listing?(project: Project): string[];
  /** Whether a call that completed also did what was wanted, by its result's metadata. By default it did. */
  succeeded?(metadata: Record<string, unknown>): boolean;
  /** Whether these arguments, not yet checked, ask for the background, and whether the run then waits for the result. */
  background?(input: Record<string, unknown>): { awaited: boolean } | undefined;
  /** The edits and writes that a call amounts to. Hooks are shown these, so that one which guards files sees it too. */
  asEdits?(input: Input): EquivalentEdit[] | Promise<EquivalentEdit[]>;
  /** Its permission is `ask` until a rule says otherwise. */
  asks?: boolean;
  /** The MCP server that offers it. */
  server?: string;
  nameOnServer?: string;
  /** The connection to that server, as it is now. */
  describeLink?(): McpLink;
  /** What that server says about using its tools, for the system prompt. */
  serverInstructions?: string | undefined;
  /** Running it again could repeat something. */
  sideEffects: boolean;
  /** It may overlap with other calls of its turn. Any other call waits for those before it and holds up those after. */
  parallel: boolean;
  /** Throws `tool_invalid_input`, also for an argument that the tool does not know. */
  parse(input: unknown): Input | Promise<Input>;
  access(input: Input, dir: string, isSandboxed?: boolean): Access[] | Promise<Access[]>;
  run(input: Input, context: ToolContext): Promise<ToolResult>;
}

/** A tool whose arguments one zod schema both describes and checks. */
export function defineTool<Input>({
  input,
  ...tool
}: Omit<Tool<Input>, 'parameters' | 'parse'> & { input: z.ZodType<Input> }): Tool<Input> {
  let parameters: JSONSchema7 | undefined;
  const describe = (): JSONSchema7 =>
    (parameters ??= { ...z.toJSONSchema(input, { io: 'input' }), $schema: undefined } as JSONSchema7);
  return {
    ...tool,
    get parameters() {
      return describe();
    },
    parse(value) {
      refuseUnknownArguments(tool.name, describe(), value);
      const parsed = input.safeParse(value, { jitless: true });
      if (parsed.success) return parsed.data;
      throw new Failure('tool_invalid_input', `Invalid arguments for ${tool.name}:\n${z.prettifyError(parsed.error)}`);
    },
  };
}
