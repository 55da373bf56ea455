import type { LanguageModelV4FilePart, LanguageModelV4TextPart } from '@ai-sdk/provider';
import type { Config } from '../options/config/schema.ts';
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
  /** Its first argument is a git base, and the changes since then follow the template. */
  withDiff?: boolean;
  /** The skill whose text it is. Such a skill is for the user alone to load. */
  skill?: Skill;
}

export interface Skill {
  name: string;
  description: string;
  version: string | null;
  /** The real path of its SKILL.md. */
  location: string;
}

/** The instructions, agents, commands and skills that the user and the workspace provide. */
export interface Project {
  /** From the most general to the most particular. */
  instructions: { path: string; text: string }[];
  agents: Map<string, Agent>;
  commands: Map<string, Command>;
  /** The skills that the model may load. */
  skills: Map<string, Skill>;
  /** Why each of the workspace's files was skipped, by the name that it would have had. */
  skipped: Record<'agent' | 'command', Map<string, string>>;
  warnings: string[];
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

export interface ProjectOptions extends ReadRules {
  env: Env;
  config: Config;
  /** Leaves out all that the workspace gives unasked. */
  isolated: boolean;
  /** The allow list from `--skill`. */
  skills?: readonly string[] | undefined;
}

/** What expanding a command needs from the run. */
export interface CommandOptions extends ReadRules {
  /** As `mayRead`, but a link is not followed: a diff shows where it points, and never what is there. */
  mayShow: (path: string) => boolean;
  env: Env;
  signal: AbortSignal;
  /** The real path of the review's own report. Unless git tracks it, an earlier one is no part of the change. */
  reportFile?: string | undefined;
}
