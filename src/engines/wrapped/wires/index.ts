import { anthropic } from './anthropic.ts';
import { google } from './google.ts';
import { chat, responses } from './openai.ts';
import type { Wire } from './wire.ts';

/** Every API that the gateway forwards. */
export const WIRES: Wire[] = [anthropic, responses, chat, google];
