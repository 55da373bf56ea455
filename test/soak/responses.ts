// The faults in a model's responses.
import { framesFor, type Turn, type Wire } from '../support/model-server.ts';
import type { Dice } from './dice.ts';

/** A response, with what a correct client may make of it. This is written from the documented rules alone. */
export interface Attempt {
  fault: string;
  turn: Turn;
  mayPass: boolean;
  /** The reasons for which it may fail. */
  reasons: string[];
}

export type Fault = ReturnType<typeof chooseFault>;

const BYTE_FAULTS = ['cut', 'cut', 'cut', 'reset', 'reset', 'corrupt', 'corrupt', 'corrupt', 'stall'] as const;

const REFUSALS: [Turn, string][] = [
  [{ status: 404 }, 'request_rejected'],
  [{ status: 401 }, 'auth'],
  [{ status: 429 }, 'rate_limit'],
  [{ status: 503 }, 'provider_unavailable'],
  [{ streamError: { status: 503 } }, 'provider_unavailable'],
  [{ streamError: { status: 503, thenStop: true } }, 'provider_unavailable'],
  [{ finish: 'error' }, 'model_error'],
  [{ finish: 'content-filter' }, 'content_filter'],
  [{ finish: { raw: 'never_heard_of' } }, 'unknown_finish'],
];

export function chooseFault(d: Dice) {
  return d.percent(70) ? d.pick(BYTE_FAULTS) : d.pick(REFUSALS);
}

/** The response that sends a turn with this fault. `index` counts the server's responses. */
export function createAttempt(d: Dice, wire: Wire, base: Turn, fault: Fault | undefined, index: number): Attempt {
  const whole: Turn = { ...base, finish: base.calls ? 'tool-calls' : 'stop' };
  const { size, finishStart, finishEnd } = locateFinish(wire, whole, index);
  whole.splitAt = Array.from({ length: d.below(6) }, () => d.below(size));

  if (fault === undefined) {
    return { fault: 'none', turn: { ...whole, gzip: d.percent(10) }, mayPass: true, reasons: [] };
  }
  if (typeof fault !== 'string') {
    const [turn, reason] = fault;
    return { fault: 'refusal', turn: { ...whole, ...turn }, mayPass: false, reasons: [reason] };
  }
  // The bytes around the finish are where a verdict is most easily wrong.
  const at = d.percent(30) ? finishStart + d.below(size - finishStart) : d.below(size);
  if (fault === 'corrupt') {
    // A damaged byte that changes nothing may be overlooked: the answer and the marks show whether it did.
    return { fault, turn: { ...whole, corruptAt: at }, mayPass: true, reasons: ['stream_incomplete'] };
  }
  const end = ({ cut: undefined, reset: 'reset', stall: 'hang' } as const)[fault];
  const reasons = [fault === 'stall' ? 'idle_timeout' : 'stream_incomplete'];
  return { fault, turn: { ...whole, cutAt: at, end }, mayPass: at >= finishEnd, reasons };
}

/** Where the frame that carries the finish begins, and where its JSON ends. */
function locateFinish(wire: Wire, turn: Turn, index: number) {
  const frames = framesFor(wire, turn, index);
  const finish = frames.findIndex((frame) =>
    /"(finish_reason|finishReason|stop_reason)":"|^event: response.completed/.test(frame),
  );
  const bytes = (count: number) => Buffer.byteLength(frames.slice(0, count).join(''));
  return { size: bytes(frames.length), finishStart: bytes(finish), finishEnd: bytes(finish + 1) - '\n\n'.length };
}

/** A response's fault, and the byte that it is at. */
export const describeAttempt = ({ fault, turn }: Attempt) =>
  [fault, turn.cutAt ?? turn.corruptAt ?? []].flat().join(' at ');
