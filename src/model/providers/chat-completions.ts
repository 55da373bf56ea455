// OpenAI's chat completions API, as the many servers that imitate it send and refuse it.
import type { WireEvent } from '../dialect.ts';
import { findObjects, type RequestBody, type Wire, withoutField, type Workaround } from '../wire.ts';
import { alternateRoles, shortenCallIDs } from './mistral.ts';

/** DeepSeek and Kimi want the field on every call, even one that was made with no reasoning or by another model. */
const addReasoning: Workaround = {
  description: 'with reasoning_content on every turn',
  trigger: /(?:missing|requires?) \W*reasoning_content|reasoning_content.{0,40}(?:missing|required|passed back)/i,
  apply(body) {
    for (const message of listTurns(body)) message.reasoning_content ??= ' ';
  },
};

const fillContent: Workaround = {
  description: 'with empty text in place of null',
  trigger: /\bcontent\b.{0,80}(?:null|None|required|missing|string)|(?:null|missing).{0,40}\bcontent\b/i,
  apply(body) {
    for (const message of listTurns(body)) message.content ??= '';
  },
};

const moveSystemPrompt: Workaround = {
  description: "with the system prompt as the user's message",
  trigger: /(?:system (?:role|message)s?|developer instruction|role\W+system).{0,20}not (?:supported|enabled|allowed)/i,
  apply(body) {
    for (const message of findObjects(body, 'messages')) if (message.role === 'system') message.role = 'user';
  },
};

const renameOutputLimit: Workaround = {
  description: 'with max_completion_tokens in place of max_tokens',
  trigger:
    /max_tokens.{0,80}(?:supported|permitted|instead)|(?:unsupported|unknown|unrecognized|extra).{0,80}max_tokens/i,
  apply(body) {
    body.max_completion_tokens ??= body.max_tokens;
    delete body.max_tokens;
  },
};

const withoutCacheMarks: Workaround = {
  description: 'without cache_control',
  trigger: /cache_control/,
  mayGuess: true,
  apply(body) {
    const holders = [body, ...findObjects(body, 'messages'), ...findObjects(body, 'messages', 'content')];
    for (const holder of holders) delete holder.cache_control;
  },
};

export const chatCompletions: Wire = {
  eventPattern: /"choices": ?\[/,
  isEvent: ({ choices, usage, type, object = 'chat' }) =>
    Array.isArray(choices) || (!!usage && !type && String(object).startsWith('chat')),
  readOutputLimit: (body) => body.max_tokens ?? body.max_completion_tokens,
  workarounds: [
    moveSystemPrompt,
    alternateRoles,
    shortenCallIDs,
    addReasoning,
    withoutField('messages.reasoning_content', { mayGuess: true }),
    withoutField('messages.tool_calls.extra_content'),
    fillContent,
    withoutCacheMarks,
    withoutField('stream_options', { trigger: /stream_options|include_usage/i, mayGuess: true }),
    renameOutputLimit,
    withoutField('reasoning_effort', { trigger: /reasoning.?effort/i }),
    withoutField('temperature'),
    withoutField('session_id'),
  ],
};

function listTurns(body: RequestBody): RequestBody[] {
  return findObjects(body, 'messages').filter(({ role }) => role === 'assistant');
}

/** Matches a piece of a tool call that `repairCalls` may have to change. */
export const ODD_CALL =
  /"(?:id|name)": ?"(?:null|undefined|None)"|"arguments": ?\{|"tool_calls": ?\[\{(?![^\n]*"function": ?\{)/;

/** Some servers spell a missing id or name as a word, leave out `function`, or send the arguments as an object. */
export function repairCalls(event: WireEvent): void {
  const isMissing = (value: unknown): boolean => value === 'null' || value === 'undefined' || value === 'None';
  for (const call of findObjects(event, 'choices', 'delta', 'tool_calls')) {
    const called = (call.function ??= {}) as RequestBody;
    if (isMissing(call.id)) delete call.id;
    if (isMissing(called.name)) delete called.name;
    if (typeof called.arguments === 'object' && called.arguments) called.arguments = JSON.stringify(called.arguments);
  }
}
