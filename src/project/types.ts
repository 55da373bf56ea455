import type { LanguageModelV4FilePart, LanguageModelV4TextPart } from '@ai-sdk/provider';
import type { Config } from '../options/config/schema.ts';
import type { Unused } from '../options/config/unused.ts';
import type { ExplainedRule, PermissionConfig } from '../permissions/rules.ts';
import type { Env } from '../util/env.ts';

export interface Agent {
  name: string;
  description: string;
  mode: 'primary' | 'subagent' | 'all';
  prompt?: string;
  model?: string;
  variant?: string;
  temperature?: number;
  steps?: number;
  permission?: PermissionConfig;
  /** What its `tools` and `disallowedTools` turn off. These rules only narrow. */
  limits?: ExplainedRule[][];
  /** False when the workspace gave it. Its `permission` then only narrows. */
  trusted: boolean;
  readOnly?: boolean;
}

export interface Command {
  name: string;
  description: string;
  template: string;
  agent?: string;
  model?: string;
  /** False when the workspace gave it. */
  trusted: boolean;
  /** What to type after its name. */
  hint?: string;
  /** What its `allowed-tools` allows, and its `disallowed-tools` turns off, while it runs. */
  grants?: ExplainedRule[];
  limits?: ExplainedRule[];
  /** Set if its grants and shell spans are not trusted. It says what would make them so. */
  needs?: string | undefined;
  /** Its first argument is a git base, and the changes since then follow the template. */
  withDiff?: boolean;
  /** The skill whose text it is. */
  skill?: Skill;
}

export interface Skill {
  name: string;
  description: string;
  version: string | null;
  /** The real path of its SKILL.md. */
  location: string;
}

export interface Instruction {
  /** The same on every machine, so that a provider's prompt cache stays valid. */
  path: string;
  text: string;
}

/** The instructions, agents, commands and skills that the user and the workspace provide. */
export interface Project {
  /** From the most general to the most particular. */
  instructions: Instruction[];
  /** The further instructions for a file: those of the subfolders that hold it, and the rules whose `paths` match it. */
  findInstructions(realPath: string): Promise<Instruction[]>;
  agents: Map<string, Agent>;
  commands: Map<string, Command>;
  /** The skills that the model may load. */
  skills: Map<string, Skill>;
  /** Why each of the workspace's files was skipped, by the name that it would have had. */
  skipped: Record<'agent' | 'command', Map<string, string>>;
  warnings: string[];
  unused: Unused[];
}

/** A piece of the user's message. */
export type MessagePart = LanguageModelV4TextPart | LanguageModelV4FilePart;

/** What decides whether a file may be read. */
export interface ReadRules {
  /** The workspace, as a real path. */
  dir: string;
  /** Whether the rules allow reading what a path leads to, under each name on the way. */
  mayRead: (path: string) => boolean;
}

/** The files of a review's base commit, by the absolute paths that they would have in the work tree. */
export interface BaseFiles {
  root: string;
  /** The base as the user wrote it. */
  name: string;
  /** The files that match a name or a glob. */
  list(pattern: string): Promise<string[]>;
  /** Where a file is, once the links that stay in the repository are followed. */
  find(file: string): Promise<{ path: string } | undefined>;
  /** It gives undefined if the commit has no such file. */
  readText(file: string, maxBytes: number): Promise<string | undefined>;
}

export interface ProjectOptions extends ReadRules {
  env: Env;
  config: Config;
  /** Leaves out all that the workspace gives unasked. */
  isolated: boolean;
  trustWorkspace?: boolean;
  /** The real path of the file that `--config` names. */
  named?: string | undefined;
  /** Under `--base-instructions`, the repository gives only instructions, and they come from here. */
  base?: BaseFiles | undefined;
  /** As `mayRead`, if the whole repository were the workspace. */
  mayReadInRepository?: (path: string) => boolean;
  /** The model that the run uses unless an agent or a command names another. */
  usualModel?: unknown;
  mayUseModel?: (model: string) => boolean;
  /** The allow list from `--skill`. */
  skills?: readonly string[] | undefined;
}

/** What expanding a command needs from the run. */
export interface CommandOptions extends ReadRules {
  /** As `mayRead`, but a link is not followed: a diff shows where it points, and never what is there. */
  mayShow: (path: string) => boolean;
  env: Env;
  signal: AbortSignal;
  /** Runs a shell span, and gives its output. Without it, spans stay as text. */
  runShell?: ((line: string, args: { all: string; words: readonly string[] }) => Promise<string>) | undefined;
  /** The real path of the review's own report. Unless git tracks it, an earlier one is no part of the change. */
  reportFile?: string | undefined;
}
