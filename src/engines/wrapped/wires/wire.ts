// What the gateway needs to know about one model API. Requests are read here, and replies by the adapters of `run`.
import { isObject } from '../../../util/json.ts';
import type { GatewayProvider } from '../agents/index.ts';

/** An object in a program's request. Nothing about its fields can be assumed. */
export type Fields = Record<string, unknown>;

/** How the gateway recognises and reads the requests of one API. */
export interface GatewayWire {
  provider: GatewayProvider;
  /** The package of the adapter that reads its replies. */
  npm: string;
  /** Matches the path of a model call, after the provider and the version. */
  route: RegExp;
  /** Matches the paths that take the same kind of request, but only count its tokens. */
  countRoute?: RegExp;
  readRequest(body: Fields, path: string): CallRequest;
  /** Changes a copy of a reply that was not streamed, where the adapter would refuse or misread it. */
  adaptReply?(reply: Fields, path: string): Fields;
}

/** The parts of a request that the gateway acts on. */
export interface CallRequest {
  modelID: unknown;
  stream: boolean;
  system: string;
  messages: RequestMessage[];
  /** The names of the tools on offer. */
  tools: string[];
  /** The tool that the model is made to call. */
  forcedTool: string | undefined;
  /** Names something in the request that would make the provider use the network. */
  webUse: string | undefined;
  /** An earlier reply, or a whole conversation, that the provider has stored and that `messages` adds to. */
  storedHistory?: { id: string; kind: 'reply' | 'conversation' } | undefined;
  /** What the request would have to set for its reply to report usage, if it does not. */
  missingUsageOption?: string | undefined;
  /** The route itself shows that this is a side call. */
  isSide?: boolean;
}

/** A message of a program's request, in a form that is the same for every API. */
export interface RequestMessage {
  /** A message with only tool results is the user's. */
  role: 'system' | 'user' | 'assistant';
  text: string;
  results: RequestToolResult[];
}

export interface RequestToolResult {
  id: string | undefined;
  name?: string | undefined;
  /** As it was sent. Most results are old, so it is turned into text only when needed. */
  content: unknown;
  isError: boolean;
}

/** The value if it is an object, or else an empty one. */
export const asFields = (value: unknown): Fields => (isObject(value) ? value : {});
/** The objects in a list. Any other value has none. */
export const asFieldsList = (value: unknown): Fields[] => (Array.isArray(value) ? value.filter(isObject) : []);
export const asString = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/** The text of a string, or of a list of parts. */
export function readText(content: unknown): string {
  if (typeof content === 'string') return content;
  return asFieldsList(content)
    .flatMap(({ text }) => asString(text) ?? [])
    .join('\n');
}

export function readRole(role: unknown): RequestMessage['role'] {
  if (role === 'system' || role === 'developer') return 'system';
  return role === 'assistant' || role === 'model' ? 'assistant' : 'user';
}

/** The only tool on offer, which a request that demands some call has thereby chosen. */
export const findSoleTool = (tools: string[]): string | undefined => (tools.length === 1 ? tools[0] : undefined);

export const ATTACHMENT_BY_URL = 'an attachment given by its URL';

/** Whether a provider would have to fetch this address. */
export const isRemote = (url: unknown): boolean => typeof url === 'string' && !/^data:/i.test(url);
