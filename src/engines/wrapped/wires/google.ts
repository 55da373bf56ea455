// The Gemini API. It accepts each field in camel case and in snake case, and one object in place of a list.
import {
  asFields,
  asFieldsList,
  asString,
  ATTACHMENT_BY_URL,
  type Fields,
  findSoleTool,
  type GatewayWire,
  readRole,
  readText,
  type RequestMessage,
} from './wire.ts';

/** The tools that the program runs itself, and those of Google's that have no network. */
const OFFLINE_TOOL = /^(function_?declarations|code_?execution|computer_?use|file_?search)$/i;
/** A file that was uploaded to Google before. */
const UPLOADED_FILE = /^(https:\/\/generativelanguage\.googleapis\.com\/v1\w*\/)?files\/[\w-]+$/;

const listAll = (value: unknown): Fields[] => asFieldsList([value].flat(2));

export const google: GatewayWire = {
  provider: 'google',
  npm: '@ai-sdk/google',
  route: /^\/models\/([\w.-]+):(generateContent|streamGenerateContent)$/,
  countRoute: /^\/models\/[\w.-]+:countTokens$/,

  readRequest(body, path) {
    const [, modelID, method] = google.route.exec(path) ?? [];
    const offered = listAll(body.tools);
    const tools = offered
      .flatMap((tool) => listAll(tool.functionDeclarations ?? tool.function_declarations))
      .flatMap(({ name }) => asString(name) ?? []);
    const config = asFields(body.toolConfig ?? body.tool_config);
    const calling = asFields(config.functionCallingConfig ?? config.function_calling_config);
    const allowed = calling.allowedFunctionNames ?? calling.allowed_function_names;
    const contents = listAll(body.contents);
    const instructions = listAll([body.systemInstruction, body.system_instruction]);
    const isFetched = [...instructions, ...contents].some(({ parts }) => hasRemoteFile(parts));
    return {
      modelID,
      stream: method === 'streamGenerateContent',
      system: readText(listAll(instructions[0]?.parts)),
      messages: contents.map(readMessage),
      tools,
      forcedTool:
        calling.mode === 'ANY'
          ? findSoleTool(Array.isArray(allowed) ? allowed.flatMap((name) => asString(name) ?? []) : tools)
          : undefined,
      webUse:
        offered.flatMap((tool) => Object.keys(tool)).find((name) => !OFFLINE_TOOL.test(name)) ??
        (isFetched ? ATTACHMENT_BY_URL : undefined),
    };
  },
};

function readMessage(content: Fields): RequestMessage {
  const parts = listAll(content.parts);
  const results = parts
    .flatMap((part) => listAll(part.functionResponse ?? part.function_response))
    .map(({ id, name, response }) => {
      const { output, content: text, error } = asFields(response);
      return { id: asString(id), name: asString(name), content: error ?? output ?? text ?? response, isError: !!error };
    });
  return { role: readRole(content.role), text: readText(parts), results };
}

/** Both spellings of each field are looked at, so that one cannot hide the other. */
function hasRemoteFile(parts: unknown): boolean {
  return listAll(parts).some((part) => {
    const uris = listAll([part.fileData, part.file_data]).flatMap((file) => [file.fileUri, file.file_uri]);
    if (uris.some((uri) => typeof uri === 'string' && !UPLOADED_FILE.test(uri))) return true;
    return listAll([part.functionResponse, part.function_response]).some((result) => hasRemoteFile(result.parts));
  });
}
