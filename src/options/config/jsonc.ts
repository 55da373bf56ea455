// JSON as people write it, with comments and trailing commas. A fault is given with its line and column.
import {
  findNodeAtLocation,
  getNodeValue,
  type JSONPath,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
  visit,
} from 'jsonc-parser';
import { Failure } from '../../protocol/failure.ts';

const MAX_DEPTH = 64;

/** A text, and the name that errors give for it. */
export interface NamedText {
  name: string;
  text: string;
}

export function parseJsonc(source: NamedText): unknown {
  const tree = parseJsoncTree(source);
  // The parser's objects have no prototype, which other libraries expect.
  return tree && structuredClone(getNodeValue(tree));
}

/** The syntax tree, or undefined for a text with only comments or blank lines. */
export function parseJsoncTree(source: NamedText): Node | undefined {
  let depth = 0;
  const enter = (offset: number): void => {
    if (++depth > MAX_DEPTH) throw errorAt(source, offset, `this is nested more than ${MAX_DEPTH} deep. Flatten it`);
  };
  const leave = (): number => depth--;
  const onError = (code: ParseError['error'], offset: number): never => {
    const problem = printParseErrorCode(code)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    throw errorAt(source, offset, `${problem}. Write JSON, with text in "double quotes"; comments are allowed`);
  };
  visit(
    source.text,
    { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave, onError },
    { allowTrailingComma: true, allowEmptyContent: true },
  );
  return parseTree(source.text);
}

/** An `invalid_input` failure that names the line and column of an offset. */
export function errorAt({ name, text }: NamedText, offset: number, problem: string): Failure {
  const lines = text.slice(0, offset).split('\n');
  return new Failure('invalid_input', `${name}:${lines.length}:${lines.at(-1)!.length + 1}: ${problem}.`);
}

/** Where the key is written, or else the nearest one above it. */
export function findOffset(tree: Node, path: PropertyKey[]): number {
  const node = findNodeAtLocation(tree, path as JSONPath);
  if (!node) return findOffset(tree, path.slice(0, -1));
  return (node.parent?.type === 'property' ? node.parent : node).offset;
}
