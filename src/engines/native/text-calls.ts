// Some models, and servers with the wrong chat template, write a tool call into the answer as text. Nothing runs then.
import { isObject, tryParseJSON } from '../../util/json.ts';

/** How each family of models opens a call. */
const OPENINGS = [
  /<(?:[\w-]+:|[|｜]\w+[|｜])?(?:invoke\s+name=|function_calls>|(?:tool|function)_(?:calls?|use|code)[\s>])/, // Claude, Qwen, GLM
  /<function(?:=[\w.-]+|\s+name=)/, // Llama, Qwen Coder
  /<[|｜](?:python_tag|python_start|tool[_▁]?calls?\w*(?:[_▁]\w+)*)[|｜]?>/, // Llama, Kimi, DeepSeek, Granite, Gemma
  /\[TOOL_(?:CALLS?|REQUEST)\]/, // Mistral, LM Studio
  /(?:<\|\w+\|>|assistant|commentary|analysis| ){0,8}to=functions\.\w/, // gpt-oss
  /(?:print\(|call:)default_api[.:]\w/, // Gemini
].map(({ source }) => source);

const FENCED = /^ *(`{3,}|~{3,})[^]*?(?:^ *\1|(?![^]))/gm;
const QUOTED = /`[^`\n]*`|^ *>.*$/gm;
const CALL_FENCE = /^ *```tool_(?:code|call|use)\b/m;
const ONLY_JSON = /^(?:```(?:json)?\s)?\s*([[{][^]*[\]}])\s*(?:```)?$/;

/** Whether an answer holds a call that was meant to run. One in a code span, a fence or a sentence is only quoted. */
export function hasTextCall(answer: string, toolNames: string[]): boolean {
  const text = answer.trim();
  if (CALL_FENCE.test(text) || isJSONCall(text, toolNames)) return true;
  const names = toolNames.join('|') || '(?!)';
  const byName = [
    `<(?:${names})>\\s*<\\w+>`, // One tag for the tool, and one for each argument.
    `\\[(?:${names})\\(\\w+=`, // A list of Python calls.
    `Action: (?:${names})\\s+Action Input:`,
    `\\{\\s*"(?:name|tool)":\\s*"(?:${names})",\\s*"(?:arguments|parameters|input|args)":`,
  ];
  const opening = [...OPENINGS, ...byName].join('|');
  const unquoted = text.replace(FENCED, '.').replace(QUOTED, '.');
  if (new RegExp(`^ {0,3}(?:${opening})`, 'mi').test(unquoted)) return true;
  // After other words on its line, it is a call only if the answer ends with it.
  return /(?:<\/[^<>\s]+>|[|｜]>|[\]}])$/.test(unquoted.slice(-100)) && new RegExp(opening, 'i').test(unquoted);
}

/** An answer that is nothing but a call as JSON, in a fence or not. */
function isJSONCall(text: string, toolNames: string[]): boolean {
  const value = tryParseJSON(ONLY_JSON.exec(text)?.[1] ?? '');
  const [first] = [isObject(value) && value.tool_calls ? value.tool_calls : value].flat();
  const call = isObject(first) && isObject(first.function) ? first.function : first;
  if (!isObject(call) || !['arguments', 'parameters', 'input', 'args'].some((key) => key in call)) return false;
  return toolNames.some((name) => name === (call.name ?? call.tool));
}
