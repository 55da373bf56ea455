import type {
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart,
  LanguageModelV4ToolCall,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider';
import { type Counts, unknownCounts } from '../protocol/usage.ts';
import { countsAtStart, countsOf } from './counts.ts';
import { splitObjects } from './json.ts';

export interface Block {
  type: 'text' | 'reasoning';
  text: string;
  /** Signatures, which the next request must carry. */
  providerMetadata?: SharedV4ProviderMetadata;
  time: { start: number; end: number };
}

/** All that one call to a model gave, whole or not. It passes no judgement: that is for `classify`. */
export class Reply {
  readonly parts: (Block | LanguageModelV4ToolCall)[] = [];
  finish: LanguageModelV4FinishReason | undefined;
  /** The first error in the stream, and what was thrown while asking for it or reading it. */
  streamed: { error: unknown } | undefined;
  thrown: { error: unknown } | undefined;
  httpStatus: number | undefined;
  incomplete = false;
  callsBegun = 0;
  counts: Counts = unknownCounts;
  /** As the provider sent it. */
  rawUsage: unknown;
  response: { id?: string; modelId?: string } = {};
  readonly #open = { text: new Map<string, Block>(), reasoning: new Map<string, Block>() };

  get calls(): LanguageModelV4ToolCall[] {
    return this.parts.filter((part) => part.type === 'tool-call');
  }

  get text(): string {
    return this.parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  }

  /** Whether the stream stopped before the provider could give its final counts. */
  get cutOff(): boolean {
    return !this.finish || this.finish.unified === 'interrupted' || (!!this.streamed && !this.finish.raw);
  }

  add(part: LanguageModelV4StreamPart): void {
    switch (part.type) {
      case 'text-delta':
      case 'reasoning-delta':
        this.#block(part).text += part.delta;
        break;
      case 'text-start':
      case 'reasoning-start':
        this.#block(part);
        break;
      case 'text-end':
      case 'reasoning-end': {
        const block = this.#block(part);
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
        this.response = { id: part.id ?? this.response.id, modelId: part.modelId ?? this.response.modelId };
        break;
      case 'custom': {
        const usage = part.kind === 'anthropic.message_start' && part.providerMetadata?.anthropic?.usage;
        if (usage) this.counts = countsAtStart(usage as Record<string, number>);
        break;
      }
      case 'finish': {
        this.finish = part.finishReason;
        this.rawUsage = part.usage.raw;
        const counts = countsOf(part.usage);
        if (!this.cutOff || this.counts === unknownCounts) this.counts = counts;
        break;
      }
      case 'error':
        this.streamed ??= { error: part.error };
        break;
      default:
    }
  }

  #block(part: { type: string; id: string; providerMetadata?: SharedV4ProviderMetadata }): Block {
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
