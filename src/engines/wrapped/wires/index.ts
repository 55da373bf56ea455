import { anthropic } from './anthropic.ts';
import { google } from './google.ts';
import { chat, responses } from './openai.ts';
import type { GatewayWire } from './wire.ts';

/** Every API that the gateway forwards. */
export const WIRES: GatewayWire[] = [anthropic, responses, chat, google];
