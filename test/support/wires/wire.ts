// What the model server and its four wire formats share.

/** OpenTelemetry's meaning: `input` includes the cache counts, and `output` includes `reasoning`. */
export interface Usage {
  input?: number;
  output?: number;
  cacheRead?: number;
  cacheWrite?: number;
  reasoning?: number;
}

export type Finish = 'stop' | 'tool-calls' | 'length' | 'content-filter' | 'error' | 'incomplete' | { raw: string };

export interface Failure {
  message?: string;
  code?: string;
  type?: string;
  status?: number;
}

/** Only the Responses API has these. A custom tool's input is free text. */
export interface CallKind {
  namespace?: string;
  custom?: boolean;
}

/** A scripted turn with its defaults filled in, ready to be put on a wire. */
export interface Reply {
  /** Makes ids unique within one server. */
  serial: number;
  model: string;
  text: string[];
  reasoning: string[];
  /** Goes with `reasoning`, on the wires that sign or encrypt it. */
  signature: string;
  calls: (CallKind & { id: string | undefined; name: string; json: string; index: number | undefined })[];
  finish: Finish | null;
  error: Failure | undefined;
  usage: Usage | undefined;
  usageTwice: boolean;
}

export interface Message {
  role: 'user' | 'assistant' | 'tool';
  text: string;
  /** `input` stays a string when it is not JSON. */
  calls: { id: string; name: string; input: any }[];
  results: { id: string; text: string }[];
  /** The replayed signature or encrypted content; on the chat wire, the replayed reasoning itself. */
  signature?: string;
}

export interface View {
  system: string;
  tools: string[];
  messages: Message[];
}

export interface Format {
  /** The start of the names of the key and base URL variables. */
  envPrefix: string;
  basePath: string;
  /** Matches the end of the path, so that gateways with a longer prefix can use the wire too. */
  route: RegExp;
  legalId: RegExp;
  ping: string;
  /** The frame after the finish, where the wire has one. */
  done?: string;
  /** An in-band error goes between `content` and `ending`. */
  frames(reply: Reply): { content: string[]; ending: string[] };
  errorBody(failure: Failure): unknown;
  errorFrame(failure: Failure): string;
  view(body: any): View;
  /** What must come back as `Message.signature`, if that is not the reply's own signature. */
  replayed?(reply: Reply): string;
  /** A reason to refuse the request that only this provider has. */
  objection?(body: any): string | undefined;
}

export const data = (value: unknown) => `data: ${JSON.stringify(value)}\n\n`;

export const event = (type: string, fields: object = {}) => `event: ${type}\n${data({ type, ...fields })}`;

/** One frame per piece. The envelope is serialised once, which keeps a burst of deltas cheap. */
export function deltas(pieces: string[], frame: (piece: string) => string): string[] {
  const [before, after] = frame('\0').split('"\\u0000"');
  return pieces.map((piece) => before + JSON.stringify(piece) + after);
}

/** Providers stream arguments in fragments that are not JSON by themselves. */
export function fragments(json: string): string[] {
  const characters = Array.from(json);
  const middle = characters.length >> 1;
  return [characters.slice(0, middle).join(''), characters.slice(middle).join('')].filter(Boolean);
}

export function finishWord(finish: Finish, words: Record<string, string>): string {
  return typeof finish === 'string' ? (words[finish] ?? finish) : finish.raw;
}

/** Arithmetic in which a count that the script left out stays out. */
export const plus = (a?: number, b?: number) => (a === undefined || b === undefined ? undefined : a + b);
export const minus = (a?: number, b = 0) => plus(a, -b);

export function parse(json: string): any {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}

/** Content is a string or a list of parts on every wire. */
export function textOf(content: any): string {
  return typeof content === 'string' ? content : (content ?? []).map((part: any) => part.text ?? '').join('');
}

/** Adds to a view. Wires split a model's turn and its results differently, so neighbours of those roles are joined. */
export function append(view: View, role: string, part: Partial<Message>): void {
  if (role === 'system' || role === 'developer') {
    view.system += (view.system && '\n') + part.text;
    return;
  }
  let message = view.messages.at(-1);
  if (message?.role !== role || role === 'user') {
    message = { role: role as Message['role'], text: '', calls: [], results: [] };
    view.messages.push(message);
  }
  message.text += part.text ?? '';
  message.calls.push(...(part.calls ?? []));
  message.results.push(...(part.results ?? []));
  if (part.signature) message.signature = part.signature;
}
