// Collects the parts of a model's stream into one response, with the token counts that can be trusted.
import type {
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart,
  LanguageModelV4ToolCall,
  LanguageModelV4Usage,
  SharedV4ProviderMetadata,
  SharedV4Warning,
} from '@ai-sdk/provider';
import { type Counts, unknownCounts } from '../protocol/usage.ts';
import { dialects } from './providers/index.ts';
import { tryParseObject } from './transport.ts';

/** A run of answer text or of reasoning. */
export interface TextBlock {
  type: 'text' | 'reasoning';
  text: string;
  /** Signatures, which the next request must carry. */
  providerMetadata?: SharedV4ProviderMetadata;
  time: { start: number; end: number };
}

/** Everything that one call to a model returned, complete or not. `classify` decides whether it is a success. */
export class ModelResponse {
  readonly parts: (TextBlock | LanguageModelV4ToolCall)[] = [];
  finish: LanguageModelV4FinishReason | undefined;
  /** The first error event in the stream. */
  streamError: { error: unknown } | undefined;
  /** What was thrown while requesting or reading the stream. */
  thrownError: { error: unknown } | undefined;
  httpStatus: number | undefined;
  /** Whether the stream's last event called the response incomplete, whatever finish the adapter reports. */
  incomplete = false;
  callsBegun = 0;
  counts: Counts = unknownCounts;
  /** The usage as the provider sent it. */
  rawUsage: unknown;
  metadata: { id?: string; modelId?: string } = {};
  /** The output limit that was asked for. */
  outputLimit: number | undefined;
  /** What the adapter left out of the request or changed in it. */
  warnings: SharedV4Warning[] = [];
  readonly #open = { text: new Map<string, TextBlock>(), reasoning: new Map<string, TextBlock>() };

  get calls(): LanguageModelV4ToolCall[] {
    return this.parts.filter((part) => part.type === 'tool-call');
  }

  get text(): string {
    return this.parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  }

  /** Whether the stream stopped before the provider could give its final counts. */
  get isCutOff(): boolean {
    return !this.finish || this.finish.unified === 'interrupted' || (!!this.streamError && !this.finish.raw);
  }

  add(part: LanguageModelV4StreamPart): void {
    switch (part.type) {
      case 'stream-start':
        this.warnings = part.warnings;
        break;
      case 'text-delta':
      case 'reasoning-delta':
        this.#openBlock(part).text += part.delta;
        break;
      case 'text-start':
      case 'reasoning-start':
        this.#openBlock(part);
        break;
      case 'text-end':
      case 'reasoning-end': {
        const block = this.#openBlock(part);
        block.time.end = Date.now();
        this.#open[block.type].delete(part.id);
        break;
      }
      case 'tool-input-start':
        if (!part.providerExecuted) this.callsBegun++;
        break;
      case 'tool-call':
        if (part.providerExecuted) break;
        // Calls that a server sent under one index and id arrive joined. An exact repeat is the same call sent again.
        for (const input of new Set(splitObjects(part.input))) this.parts.push({ ...part, input });
        break;
      case 'response-metadata':
        this.metadata = { id: part.id ?? this.metadata.id, modelId: part.modelId ?? this.metadata.modelId };
        break;
      case 'custom': {
        const counts = dialects.map((dialect) => dialect.readEarlyCounts?.(part)).find(Boolean);
        if (counts) this.counts = withoutPlaceholders(counts);
        break;
      }
      case 'raw': {
        const type = (part.rawValue as { type?: unknown } | null)?.type;
        if (type && dialects.some(({ incompleteEvent }) => incompleteEvent === type)) this.incomplete = true;
        break;
      }
      case 'finish': {
        this.finish = part.finishReason;
        this.rawUsage = part.usage.raw;
        const counts = readCounts(part.usage);
        if (!this.isCutOff || this.counts === unknownCounts) this.counts = counts;
        break;
      }
      case 'error':
        this.streamError ??= { error: part.error };
        break;
      default:
    }
  }

  #openBlock(part: { type: string; id: string; providerMetadata?: SharedV4ProviderMetadata }): TextBlock {
    const type = part.type.startsWith('text') ? 'text' : 'reasoning';
    let block = this.#open[type].get(part.id);
    if (!block) {
      block = { type, text: '', time: { start: Date.now(), end: Date.now() } };
      this.#open[type].set(part.id, block);
      this.parts.push(block);
    }
    // A signature can arrive on a block's start, on a delta or on its end.
    for (const [provider, fields] of part.providerMetadata ? Object.entries(part.providerMetadata) : []) {
      const earlier = block.providerMetadata;
      block.providerMetadata = { ...earlier, [provider]: { ...earlier?.[provider], ...fields } };
    }
    return block;
  }
}

/** Adapters turn a missing count into 0, so a 0 is believed only if the provider's own usage has the field. */
function readCounts({ inputTokens: input, outputTokens: output, raw }: LanguageModelV4Usage): Counts {
  const json = JSON.stringify(raw ?? {});
  const wasSent = (name: keyof Counts): boolean =>
    dialects.some(({ usageFields }) => usageFields?.[name] && new RegExp(`"${usageFields[name]}":\\d`).test(json));
  const read = (name: keyof Counts, count: number | undefined): number | null =>
    Number.isSafeInteger(count) && (count! > 0 || (count === 0 && wasSent(name))) ? count! : null;
  const reported: Counts = {
    inputTokens: read('inputTokens', input.total),
    outputTokens: read('outputTokens', output.total),
    cacheReadTokens: read('cacheReadTokens', input.cacheRead),
    cacheWriteTokens: read('cacheWriteTokens', input.cacheWrite),
    reasoningTokens: read('reasoningTokens', output.reasoning),
  };
  return withoutPlaceholders(
    dialects.reduce((counts, dialect) => dialect.correctCounts?.(counts, raw) ?? counts, reported),
  );
}

/** Every request has a prompt. A server that counts no input has not counted, and its zeros are only placeholders. */
function withoutPlaceholders(counts: Counts): Counts {
  if (counts.inputTokens) return counts;
  const counted = Object.entries(counts).filter(([, count]) => count);
  return { ...unknownCounts, ...Object.fromEntries(counted) };
}

/** Splits `{…}{…}` into its objects. Any other text stays in one piece. */
export function splitObjects(json: string): string[] {
  if (!/\}\s*\{/.test(json)) return [json];
  const pieces: string[] = [];
  let [start, depth, quoted] = [0, 0, false];
  for (const { 0: mark, index } of json.matchAll(/\\.|["{}]/g)) {
    if (mark === '"') quoted = !quoted;
    else if (!quoted && mark === '{') depth++;
    else if (!quoted && mark === '}' && --depth === 0) pieces.push(json.slice(start, (start = index + 1)));
  }
  return json.slice(start).trim() === '' && pieces.every(tryParseObject) ? pieces : [json];
}
