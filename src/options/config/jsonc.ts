// JSON as people write it, with comments and trailing commas. A fault is given with its line and column.
import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode, visit } from 'jsonc-parser';
import { Failure } from '../../protocol/failure.ts';

const MAX_DEPTH = 64;

export interface Named {
  name: string;
  text: string;
}

export function parseJsonc(source: Named): unknown {
  const tree = treeOf(source);
  // The parser's objects have no prototype, which other libraries expect.
  return tree && structuredClone(getNodeValue(tree));
}

/** Nothing, for a file with only comments or blank lines. */
export function treeOf(source: Named): Node | undefined {
  let depth = 0;
  const enter = (offset: number): void => {
    if (++depth > MAX_DEPTH) throw refusal(source, offset, `this is nested more than ${MAX_DEPTH} deep. Flatten it`);
  };
  const leave = (): number => depth--;
  const onError = (code: ParseError['error'], offset: number): never => {
    const problem = printParseErrorCode(code)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    throw refusal(source, offset, `${problem}. Write JSON, with text in "double quotes"; comments are allowed`);
  };
  visit(
    source.text,
    { onObjectBegin: enter, onArrayBegin: enter, onObjectEnd: leave, onArrayEnd: leave, onError },
    { allowTrailingComma: true, allowEmptyContent: true },
  );
  return parseTree(source.text);
}

export function refusal({ name, text }: Named, offset: number, problem: string): Failure {
  const lines = text.slice(0, offset).split('\n');
  return new Failure('invalid_input', `${name}:${lines.length}:${lines.at(-1)!.length + 1}: ${problem}.`);
}
