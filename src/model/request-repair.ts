// Finds what a server refuses in a request, and remembers how to avoid it.
import type { Failure } from '../protocol/failure.ts';
import { matchesErrorKind, ProviderFailure } from './errors.ts';
import type { Model } from './model.ts';
import type { RequestBody, Workaround } from './wire.ts';

/** These bound the extra calls that one refused request can cause. */
const MAX_CHANGES = 4;
const MAX_GUESSES = 2;
/** An output limit is never lowered below this. */
const MIN_OUTPUT_TOKENS = 1024;
/** Nearly every model accepts this output limit. */
const SAFE_OUTPUT_TOKENS = 4096;
/** The size of a prompt is partly an estimate, so a prompt and its answer are planned to fill only this much. */
const USABLE_WINDOW_SHARE = 0.9;
const NAMES_OUTPUT_LIMIT = /max_?(output_?|completion_|new_)?tokens|(in|for) the (completion|output)|output tokens/i;

/** The last request that each model's server accepted. Nothing that it held is guessed to be at fault. */
const lastAccepted = new WeakMap<Model, string>();

/** Follows the attempts to get one turn from one model. A change is remembered only once an attempt succeeds with it. */
export class RequestRepair {
  readonly #model: Model;
  readonly #workarounds: Set<Workaround>;
  #outputLimit: number | undefined;
  #changes = 0;
  #guesses = 0;
  /** What the latest attempt sent. The body is unknown unless it went through `editBody`. */
  #sent: { body?: string; outputLimit?: number | undefined; promptTokens: number } = { promptTokens: 0 };

  constructor(model: Model) {
    this.#model = model;
    this.#workarounds = new Set(model.learned.workarounds);
    this.#outputLimit = model.learned.outputLimit;
  }

  /** Begins an attempt, and returns the output limit for it: no more than the server allows, or than fits. */
  startAttempt(wanted: number | undefined, promptTokens: number): number | undefined {
    const room = Math.floor((this.#model.contextWindow ?? Infinity) * USABLE_WINDOW_SHARE - promptTokens);
    const allowed = Math.min(wanted ?? Infinity, this.#outputLimit ?? Infinity);
    const outputLimit = allowed === Infinity ? undefined : Math.min(allowed, Math.max(room, MIN_OUTPUT_TOKENS));
    this.#sent = { outputLimit, promptTokens };
    return outputLimit;
  }

  /** Applies the workarounds to the body that the adapter made. */
  editBody(json: string): string {
    this.#sent.body = this.#workarounds.size === 0 ? json : applyAll(this.#listInUse(), json);
    return this.#sent.body;
  }

  /** Looks for a change that may avoid this failure, and returns whether the next attempt has one. */
  tryChange(failure: Failure): boolean {
    const { body } = this.#sent;
    if (!(failure instanceof ProviderFailure) || body === undefined || this.#changes++ >= MAX_CHANGES) return false;
    const { reason, details } = failure;
    if (reason === 'context_limit') return this.#makeRoomForPrompt(details, body);
    if (reason !== 'request_rejected' || matchesErrorKind(details, 'staleReasoning')) return false;

    const namesLimit = NAMES_OUTPUT_LIMIT.test(details);
    const quoted = listNumbers(details).filter((number) => number >= MIN_OUTPUT_TOKENS);
    return (
      (namesLimit && this.#lowerOutputLimit(quoted, body)) ||
      this.#addWorkaround(this.#listTriggered(details), body) ||
      (namesLimit && this.#lowerOutputLimit([SAFE_OUTPUT_TOKENS], body)) ||
      (failure.isBadRequest && !failure.isEvent && this.#guess(body))
    );
  }

  /** Remembers the changes after an attempt has succeeded, and returns a warning for each that is in use. */
  confirm(): string[] {
    const { learned, name } = this.#model;
    const { body } = this.#sent;
    if (body !== undefined) {
      learned.needless ??= this.#listGuesses().filter((workaround) => wouldChange(workaround, body));
      if (this.#listGuesses().length > 0) lastAccepted.set(this.#model, body);
    }
    // The call's streams refer to this object until the next full collection, and each body is the whole history.
    delete this.#sent.body;
    for (const workaround of this.#workarounds) learned.workarounds.add(workaround);
    learned.outputLimit = this.#outputLimit ?? learned.outputLimit;
    const changes = this.#listInUse().map(({ description }) => description);
    if (this.#outputLimit) changes.push(`with an output limit of ${this.#outputLimit} tokens at most`);
    return changes.map((change) => `${name} refused a request, so requests are now sent ${change}.`);
  }

  #listInUse(): Workaround[] {
    return (this.#model.wire?.workarounds ?? []).filter((workaround) => this.#workarounds.has(workaround));
  }

  /** An error may go on to quote the request, so what it names first is tried first. */
  #listTriggered(details: string): Workaround[] {
    const triggered = (this.#model.wire?.workarounds ?? []).filter(({ trigger }) => trigger.test(details));
    return triggered.toSorted((a, b) => details.search(a.trigger) - details.search(b.trigger));
  }

  #listGuesses(): Workaround[] {
    const { wire, learned } = this.#model;
    return (wire?.workarounds ?? []).filter((guess) => guess.mayGuess && !learned.needless?.includes(guess));
  }

  #guess(body: string): boolean {
    const accepted = lastAccepted.get(this.#model);
    const suspects = this.#listGuesses().filter((workaround) => !(accepted && wouldChange(workaround, accepted)));
    return this.#guesses++ < MAX_GUESSES && this.#addWorkaround(suspects, body);
  }

  #addWorkaround(candidates: Workaround[], body: string): boolean {
    const found = candidates.find((workaround) => !this.#workarounds.has(workaround) && wouldChange(workaround, body));
    if (found) this.#workarounds.add(found);
    return found !== undefined;
  }

  /** Many servers count the output limit against the window. A summary is the better remedy once the prompt takes most of it. */
  #makeRoomForPrompt(details: string, body: string): boolean {
    const limit = this.#readOutputLimit(body);
    const isBlamed = NAMES_OUTPUT_LIMIT.test(details) || listNumbers(details).includes(limit);
    return isBlamed && limit > this.#sent.promptTokens / 2 && this.#lowerOutputLimit([Math.floor(limit / 2)], body);
  }

  /** Takes the largest candidate that is below the limit that was sent. */
  #lowerOutputLimit(candidates: number[], body: string): boolean {
    const limit = this.#readOutputLimit(body);
    // An adapter may add a thinking budget to the limit that it is given.
    const added = Math.max(0, limit - (this.#sent.outputLimit ?? limit));
    const lower = Math.max(...candidates.filter((candidate) => candidate < limit)) - added;
    if (lower < MIN_OUTPUT_TOKENS) return false;
    this.#outputLimit = lower;
    return true;
  }

  #readOutputLimit(body: string): number {
    return Number(this.#model.wire?.readOutputLimit(JSON.parse(body) as RequestBody) ?? 0);
  }
}

function applyAll(workarounds: Workaround[], json: string): string {
  const body = JSON.parse(json) as RequestBody;
  for (const workaround of workarounds) workaround.apply(body);
  return JSON.stringify(body);
}

function wouldChange(workaround: Workaround, json: string): boolean {
  return applyAll([workaround], json) !== json;
}

/** The whole numbers in a text, leaving out those that are part of a name or a date. */
function listNumbers(text: string): number[] {
  const numbers = text.match(/(?<![\w.-])(?:\d{1,3}(?:,\d{3})+|\d+)(?![\w-]|\.\d)/g) ?? [];
  return numbers.slice(0, 100).map((number) => Number(number.replaceAll(',', '')));
}
