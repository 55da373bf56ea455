import { Failure } from '../protocol/failure.ts';

/** EX_DATAERR: the stream is damaged or contradicts itself. */
export const DAMAGED = 65;

/** A line of a saved stream that cannot be read, or cannot be true. */
export class Damage extends Failure {
  readonly line: number;

  constructor(line: number, fault: string) {
    super('invalid_input', `line ${line}: ${fault}`);
    this.line = line;
  }
}
