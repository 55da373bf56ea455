import { Failure } from '../contract/failure.ts';
import type { Effort } from '../model/reasoning.ts';

const EFFORTS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;

export function effortOf(variant: string | undefined): Effort {
  const effort = EFFORTS.find((name) => name === variant);
  if (effort || variant === undefined) return effort;
  throw new Failure('invalid_input', `There is no variant "${variant}". Use one of ${EFFORTS.join(', ')}.`);
}
