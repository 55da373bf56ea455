// Some models, and servers with the wrong chat template, write a tool call into the answer as text. Nothing runs then.
import type { Tool } from '../../tools/tool.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';

type KnownTool = Pick<Tool, 'name' | 'parameters'>;

/** How each family of models opens a call. A tag alone is not enough, since XML and prose use the same words. */
const OPENINGS = [
  /<(?:[\w-]+:|[|｜]\w+[|｜])?invoke\s+name="[\w.-]+">\s*<(?:[\w-]+:|[|｜]\w+[|｜])?parameter\b/, // Claude, DeepSeek
  /<(?:[\w-]+:)?(?:tool|function)_(?:calls?|use|code)>\s*(?:[[{]\s*["{]|<(?:\w+:)?(?:invoke|function)|[\w.-]+\s*<arg_)/, // Qwen, GLM
  /<function=[\w.-]+>\s*[<{]/, // Llama, Qwen Coder
  /<[|｜](?:python_tag|python_start|tool[_▁]?calls?(?:[_▁][a-z]+){0,3})[|｜]?>\S/, // Llama, Kimi, DeepSeek, Granite, Gemma
  /\[TOOL_(?:CALLS?|REQUEST)\]\s*(?:[[{]|\w+(?:\[ARGS\]|\{))/, // Mistral, LM Studio
  /(?:<\|\w+\|>|assistant|commentary|analysis| ){0,8}to=functions\.\w/, // gpt-oss
  /(?:print\(|call:)default_api[.:]\w/, // Gemini
].map(({ source }) => source);
/** Every opening holds one of these. Most answers hold none, which saves the milliseconds that compiling the openings takes. */
const OPENING_MARK = /[<={]|\[TOOL_|default_api|Action Input:/i;

const FENCED = /^ *(`{3,}|~{3,})[^]*?(?:^ *\1|(?![^]))/gm;
const QUOTED = /`[^`\n]*`|^ *>.*$/gm;
const CALL_FENCE = /^ *```tool_(?:code|call|use)\b/m;
/** A last line of prose that announces an action, so that the fence after it is no quotation. */
const ANNOUNCEMENT = /\b(?:I(?:['’]ll| will| am going to|['’]m going to)|Let me|Let['’]s)\b[^\n]{0,200}$/i;
const NAME_KEYS = ['name', 'tool', 'tool_name', 'action', 'function'];
const ARGUMENT_KEYS = ['arguments', 'parameters', 'input', 'args', 'action_input', 'tool_input'];

/** Whether an answer holds a call that was meant to run. One in a code span, a fence or a sentence is only quoted. */
export function hasTextCall(answer: string, tools: KnownTool[]): boolean {
  const text = openAnnouncedFence(answer.trim());
  if (CALL_FENCE.test(text) || endsWithJSONCall(text, tools)) return true;
  // An answer in JSON only describes the calls in its strings.
  if (tryParseJSON(text) !== undefined) return false;
  const unquoted = text.replace(FENCED, '.').replace(QUOTED, '.');
  if (!OPENING_MARK.test(unquoted)) return false;
  const opening = [...OPENINGS, ...tools.flatMap(openingsByName)].join('|');
  if (new RegExp(`^ {0,3}(?:${opening})`, 'mi').test(unquoted)) return true;
  // After other words on its line, it is a call only if the answer ends with it.
  return /(?:<\/[^<>\s]+>|[|｜]>|\}\]?)$/.test(unquoted.slice(-100)) && new RegExp(opening, 'i').test(unquoted);
}

/** The spellings that are a call only because they name one of this run's tools, mostly with one of its arguments. */
function openingsByName({ name, parameters }: KnownTool): string[] {
  const names = Object.keys(parameters.properties ?? {}).filter((key) => /^\w+$/.test(key));
  const argument = `(?:${names.join('|') || '(?!)'})`;
  return [
    `<(?:[\\w-]+:|[|｜]\\w+[|｜])?(?:invoke|function)\\s+name="${name}">`,
    `<${name}>\\s*<${argument}>`,
    `\\[?(?<!\\w)${name}\\(${argument}=`,
    `functions\\.${name}:\\d+\\s*\\{`,
    `Action: ${name}\\s+Action Input:`,
  ];
}

/** Removes the fence around the end of an answer, if it was announced as an action or holds JSON and nothing else. */
function openAnnouncedFence(text: string): string {
  const start = text.endsWith('\n```') ? `\n${text}`.lastIndexOf('\n```', text.length - 4) : -1;
  if (start < 0) return text;
  const [before, fence] = [text.slice(0, start).trimEnd(), text.slice(start, -4)];
  const code = fence.slice(fence.indexOf('\n') + 1).trim();
  const isOpened = before ? ANNOUNCEMENT.test(before.slice(-300)) : tryParseJSON(code) !== undefined;
  return isOpened ? `${before}\n${code}`.trim() : text;
}

function endsWithJSONCall(text: string, tools: KnownTool[]): boolean {
  const start = text.search(/^[[{]/m);
  const value = start < 0 ? undefined : tryParseJSON(text.slice(start));
  const [first] = [isObject(value) && value.tool_calls ? value.tool_calls : value].flat();
  const call = isObject(first) && isObject(first.function) ? first.function : first;
  if (!isObject(call) || !ARGUMENT_KEYS.some((key) => key in call)) return false;
  return tools.some(({ name }) => NAME_KEYS.some((key) => call[key] === name));
}
