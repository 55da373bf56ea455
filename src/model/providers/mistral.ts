import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { Dialect } from '../dialect.ts';
import { findObjects, type RequestBody, type Workaround } from '../wire.ts';

const MISTRAL_MODEL = /(mi|mini|magi|dev|code)stral|[mp]ixtral/i;
const FILLER = 'Noted.';

/** Mistral has no adapter here. Its models are reached through a compatible server, Ollama, OpenRouter or a cloud. */
export const mistralDialect: Dialect = {
  // llama.cpp sends a template's refusal with status 500.
  errors: { rejected: /roles must alternate|Unexpected role|Tool call IDs should be/i },
  finishWords: { overflow: ['model_length'] },
  // These models refuse a message from the user straight after a tool's result.
  adaptHistory(modelID, messages) {
    if (!MISTRAL_MODEL.test(modelID)) return messages;
    const filler: LanguageModelV4Message = { role: 'assistant', content: [{ type: 'text', text: FILLER }] };
    return messages.flatMap((message, at) =>
      message.role === 'user' && messages[at - 1]?.role === 'tool' ? [filler, message] : message,
    );
  },
};

/** The same for such a template under any name. Others, such as Gemma's, also refuse two messages in a row from the user. */
export const alternateRoles: Workaround = {
  description: "with a turn of the model before each of the user's messages",
  trigger: /alternat|successive|consecutive|message.?order|role.{0,20}after|after.{0,20}role/i,
  mayGuess: true,
  apply(body) {
    body.messages = findObjects(body, 'messages').flatMap((message, at, all): RequestBody[] => {
      const needsTurn = message.role === 'user' && ['tool', 'user'].includes(all[at - 1]?.role as string);
      return needsTurn ? [{ role: 'assistant', content: FILLER }, message] : [message];
    });
  },
};

/** Mistral takes only ids of nine letters and digits, which those of another model are not. */
export const shortenCallIDs: Workaround = {
  description: 'with tool call ids of nine characters',
  trigger: /tool.call.ids?\b.{0,120}length (?:of )?9/i,
  apply(body) {
    const shortIDs = new Map<unknown, string>();
    for (const call of findObjects(body, 'messages', 'tool_calls')) {
      shortIDs.set(call.id, (call.id = `c${String(shortIDs.size).padStart(8, '0')}`));
    }
    for (const message of findObjects(body, 'messages')) message.tool_call_id &&= shortIDs.get(message.tool_call_id);
  },
};
