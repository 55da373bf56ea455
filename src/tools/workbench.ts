import { Processes } from './processes.ts';

/** What the tool calls of one conversation share. */
export class Workbench {
  readonly processes: Processes = new Processes();
  /** By real path, the version of each file that the model last read or wrote. */
  readonly versions: Map<string, string> = new Map();
}
