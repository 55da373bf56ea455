export type { PermissionRequest } from './agent/seat.ts';
export type { EventOf, RunEvent, RunResult } from './contract/events.ts';
export { type Reason, reasons } from './contract/reasons.ts';
export type { Usage } from './contract/usage.ts';
export type { ExtraTool, RunOptions } from './library/options.ts';
export { type Run, run } from './library/run.ts';
export { readEvents } from './stream/read.ts';
export { type Report, Verifier, verify } from './stream/verify.ts';
