import { Processes } from './processes.ts';

/** What the tool calls of one conversation share. */
export class Workbench {
  readonly processes: Processes = new Processes();
}
