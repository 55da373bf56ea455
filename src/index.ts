export type { PermissionRequest } from './engines/native/context.ts';
export type { EventOf, RunEvent, RunResult } from './protocol/events.ts';
export { type Reason, reasons } from './protocol/reasons.ts';
export type { Usage } from './protocol/usage.ts';
export type { RunOptions, WrapOptions } from './frontends/library/options.ts';
export type { ExtraTool } from './frontends/library/tools.ts';
export { type Run, run, wrap } from './frontends/library/run.ts';
export { readEvents } from './trace/read.ts';
export { type Report, Verifier, verify } from './trace/verify.ts';
