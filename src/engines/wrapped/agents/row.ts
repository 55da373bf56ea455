// What `wrap` knows about one kind of program.
import type { IncomingHttpHeaders } from 'node:http';
import type { Env } from '../../../util/env.ts';
import { isObject } from '../../../util/json.ts';

export type GatewayProvider = 'anthropic' | 'openai' | 'google';

export interface GatewayAddress {
  /** As the program reaches it. Each provider is at `ORIGIN/PROVIDER`, with or without the version segment. */
  origin: string;
  /** The stand-in key. */
  key: string;
  /** The providers that truerun has a key for. An agent with no model named picks one by the keys that it sees. */
  providers: readonly GatewayProvider[];
  /** The base URL that each is forwarded to. A provider of the agent's own with the same URL is redirected too. */
  upstreams?: Partial<Record<GatewayProvider, string>>;
  /** Whether a provider's own web tools are let through. If not, a row turns off those that every request would offer. */
  allowsWebTools?: boolean;
}

/** What an agent's row is told in order to prepare its program. */
export interface Launch {
  /** The program and its arguments, as the user gave them. */
  command: readonly string[];
  gateway: GatewayAddress;
  /** A folder on the host that is private to this run, and that the program can write. It lasts through all rounds. */
  home: string;
  /** Where the program sees `home`, if that is another path. */
  homeInside?: string;
  /** truerun's own variables. They are only read, and none of them is passed on. */
  env: Env;
  /** The user's real home folder, which is only read. */
  userHome: string;
  sandboxed: boolean;
}

/** How to start the program so that it uses the gateway. */
export interface PreparedLaunch {
  /** The arguments, without the program. */
  args: string[];
  /** Laid over the environment's variables. An undefined value removes one. */
  env: Env;
}

/** A repair round runs with the variables of the first. */
export interface Resumed {
  args: string[];
  /** To be written to the program's stdin, which is then closed. A check's output can be too long for an argument. */
  stdin: string;
}

/** Whose conversation a model call belongs to. A side call is one for a title, a summary or the like. */
export interface CallRole {
  kind: 'main' | 'side' | 'child';
  /** Also set on a side call that a child makes. */
  childID?: string;
}

/** All that `wrap` knows of one agent program. */
export interface AgentRow {
  name: string;
  /** Tools with which the model ends a conversation, so that no result for them is ever sent. */
  finalTools?: readonly string[];
  /** It exits without waiting for a full pipe to be read, so it is given a file as its stdout. */
  exitsBeforeFlush?: boolean;
  /** Copies the user's settings into `home`, and says how to start the program. It is called once for a run. */
  prepare(launch: Launch): Promise<PreparedLaunch>;
  /** How to continue the session. `args` are those that `prepare` returned. Undefined if this command cannot be. */
  resume?(args: readonly string[], message: string): Resumed | undefined;
  /**
   * Undefined if the request does not tell. `body` is the parsed JSON. After a compaction a request no longer continues
   * the one before it, and the summary call of claude or codex offers every tool, so this comes before any guess.
   */
  classify?(headers: IncomingHttpHeaders, body: unknown): CallRole | undefined;
}

/** A header's value, if it has exactly one and that is not empty. */
export function readHeader(headers: IncomingHttpHeaders, name: string): string | undefined {
  const value = headers[name];
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Whether a request, in any provider's format, has a list of tools that is not empty. */
export const offersTools = (body: unknown): boolean =>
  isObject(body) && Array.isArray(body.tools) && body.tools.length > 0;
