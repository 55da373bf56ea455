// How GitHub's runner reads what a step gives it.

/** The file of a step's outputs: `name=value`, or `name<<DELIMITER` and the lines up to it. */
export function parseOutputs(text: string) {
  const outputs: Record<string, string> = {};
  const lines = text.split('\n').slice(0, -1);
  while (lines.length > 0) {
    const [, name, sign, rest] = /^([\w-]+)(=|<<)(.*)$/.exec(lines.shift()!)!;
    outputs[name!] =
      sign === '='
        ? rest!
        : lines
            .splice(0, lines.indexOf(rest!) + 1)
            .slice(0, -1)
            .join('\n');
  }
  return outputs;
}

/** The lines of a log that it would obey. */
export const commandsIn = (log: string) => log.split(/[\r\n]/).filter((line) => /^\s*::[\w-]+( .*)?::|##\[/.test(line));

/** Text that tries each way out. */
export const hostile =
  'EOF\nreason=completed\nx<<EOF\n```\n![](x) <b>\n::add-mask::a\r::error::b ##[error]c 100%0A $(touch pwned)';
