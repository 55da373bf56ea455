import { splitFences } from './fences.ts';

const CODE_SPAN = /`[^`\n]*`/g;
/** A space in a path is written with a backslash before it. */
const IMPORT = /(?<![^\s(*_])@((?:[^\s\\]|\\ )+)/g;

/**
 * The `@path` words of an instruction file, outside code. `isPath` says that one is surely meant as a file, and not as
 * a person or a package.
 */
export function listImports(markdown: string): { written: string; isPath: boolean }[] {
  const prose = splitFences(markdown).flatMap(({ text, fenced }) => (fenced ? [] : text.replace(CODE_SPAN, ' ')));
  const words = Array.from(prose.join('\n').matchAll(IMPORT), ([, word]) =>
    word!
      .slice(0, 4096)
      .replaceAll('\\ ', ' ')
      .replace(/#.*|(?<=\w)[.,;:!?)*_]{1,4}$/, ''),
  );
  return [...new Set(words)]
    .filter(Boolean)
    .map((written) => ({ written, isPath: /^(~|\.{1,2})\/|\.md$/i.test(written) }));
}
