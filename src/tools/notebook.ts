// Shows a Jupyter notebook as its cells and their outputs, without the JSON around them or the base64 of its images.
import { isUtf8 } from 'node:buffer';
import { stripEscapes } from '../util/command-text.ts';
import { isObject, tryParseJSON } from '../util/json.ts';
import { asList } from './json-schema.ts';

const HEADING = '[A notebook, shown as text. In the file each line is a JSON string, so edit one line at a time.]\n';

/** Undefined for a file that is no notebook of format 4, which is then read as plain text. */
export function renderNotebook(bytes: Buffer): string | undefined {
  const notebook = isUtf8(bytes) && tryParseJSON(bytes.toString());
  if (!isObject(notebook) || !Array.isArray(notebook.cells) || !notebook.cells.every(isObject)) return undefined;
  const cells = notebook.cells.map((cell, at) => {
    const source = joinText(cell.source).replace(/(?<=;base64,)[\w+/=]{200}[\w+/=]*/g, '…');
    const outputs = asList(cell.outputs).filter(isObject).map(renderOutput);
    return [
      `[Cell ${at + 1}: ${joinText(cell.cell_type)}]`,
      source,
      ...(outputs.length > 0 ? ['[Output]', ...outputs] : []),
    ];
  });
  return HEADING + cells.map((parts) => `${parts.map((part) => part.trimEnd()).join('\n')}\n`).join('');
}

function renderOutput({ text, data, ename, evalue, traceback }: Record<string, unknown>): string {
  const { 'text/plain': plain, ...others } = isObject(data) ? data : {};
  const error = joinText(traceback, '\n') || joinText([ename, evalue], ': ');
  const shown = stripEscapes(joinText(text ?? plain) || error);
  return [shown, ...Object.keys(others).map((type) => `[${type} not shown]`)].filter(Boolean).join('\n');
}

/** The format allows a text to be one string or a list of them. */
function joinText(value: unknown, separator = ''): string {
  return [value]
    .flat()
    .filter((part) => typeof part === 'string')
    .join(separator);
}
