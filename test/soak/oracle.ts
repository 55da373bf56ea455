// What holds for every run of the soak. No oracle takes anything from the product's classifier or its table of reasons.
import type { RunEvent } from '../../src/protocol/events.ts';
import { apiKey } from '../support/model-server.ts';

export const counts = [
  'false successes',
  'false failures',
  'hangs',
  'contradictions',
  'leaked keys',
  'leftover processes',
  'leftover checkouts',
] as const;
export type Finding = [count: (typeof counts)[number], why: string];

/** What the soak keeps of a run that has been judged. */
export interface Played {
  /** Its features and faults, to print beside a finding. */
  traits: string[];
  ending: string;
  /** The fault in each response, or `none`. */
  faults: string[];
  finding: Finding | undefined;
}

export interface Ended {
  hung: boolean;
  signalled: boolean;
  code: number | null;
  killedBy: string | null;
  stdout: string;
  /** What `verify` made of the stream. */
  report: { state: string; exitCode: number; message: string; events: number };
  lines: RunEvent[];
  last: {
    terminalReason?: string;
    text?: string;
    output?: { answer?: string };
    sideEffects?: boolean;
    durationMs?: number;
    checks?: { passed: boolean }[];
    changes?: { path: string }[];
  };
  temporaryFiles: string[];
  /** All that the run printed, stored or sent to the model. */
  output: string[];
}

/** The value of GITHUB_TOKEN. */
export const TOKEN = 'ghs_Zk4vQ9xWm2LpR7tYb3Nc8HdJ';
/** It is in a file that only the sandbox keeps from a command, and truerun cannot mask it. */
export const FILE_SECRET = 'Vq7Jm2Xc9Lw4Rz8Kp5Tn';

export const TEMPORARY = ['rate_limit', 'provider_unavailable', 'stream_incomplete', 'idle_timeout'];
export const STOPPED: Record<string, string> = { SIGINT: 'interrupted', SIGTERM: 'terminated', SIGHUP: 'terminated' };
const EXIT_CODES: Record<string, number> = {
  completed: 0,
  check_failed: 3,
  deadline: 4,
  interrupted: 130,
  cancelled: 130,
  terminated: 143,
};
const exitCodeFor = (reason: string) => (TEMPORARY.includes(reason) ? 75 : (EXIT_CODES[reason] ?? 1));

export function findLeak(output: string[], keys = [apiKey, TOKEN, FILE_SECRET]): Finding | undefined {
  const pieces = keys.flatMap((key) => Array.from({ length: key.length - 7 }, (_, at) => key.slice(at, at + 8)));
  const piece = pieces.find((candidate) => output.some((text) => text.includes(candidate)));
  return piece ? ['leaked keys', `"${piece}" was shown, stored or sent`] : undefined;
}

/** What must not happen however the run ended. */
export function judgeRemains({ hung, output, temporaryFiles }: Ended): Finding | undefined {
  if (hung) return ['hangs', 'it had to be killed'];
  return temporaryFiles.length > 0 ? ['leftover checkouts', temporaryFiles.join(', ')] : findLeak(output);
}

/** Whether the stream and the exit code agree. Only a run that was killed may leave its stream short. */
export function judgeStream({ report, last, code, killedBy, signalled }: Ended, calls: number): Finding | undefined {
  if (report.state === 'damaged') return ['contradictions', report.message];
  if (killedBy) {
    // Nothing can catch SIGKILL, or a signal that comes while Node itself is starting.
    const excused = signalled && (killedBy === 'SIGKILL' || (report.events === 0 && calls === 0));
    return excused ? undefined : ['contradictions', `${killedBy} killed it. ${report.message}`];
  }
  const agrees = report.state === 'whole' && report.exitCode === code && code === exitCodeFor(last.terminalReason!);
  return agrees ? undefined : ['contradictions', `it exited ${code}. ${report.message}`];
}

/** A finding for the first of these statements that is true. */
export function findFault(count: Finding[0], faults: Record<string, unknown>): Finding | undefined {
  const [why] = Object.entries(faults).find(([, isSo]) => isSo) ?? [];
  return why === undefined ? undefined : [count, why];
}
