import { Processes } from '../environment/processes.ts';
import { recoverEdits } from './replace.ts';

/** What the tool calls of one conversation share. */
export class Workbench {
  readonly processes: Processes = new Processes();
  /** The folder that records each edit while it is under way. */
  readonly journal: string | undefined;

  constructor(journal?: string) {
    this.journal = journal;
  }

  /** Removes what killed runs left of their edits. */
  recover(): void {
    if (this.journal) recoverEdits(this.journal);
  }
}
