// Reads as much of a Makefile as it takes to find the commands behind a goal. Nothing is run, so functions such as
// $(shell) stay unknown, and both branches of a condition count.

const MAX_EXPANSION_DEPTH = 8;
const MAX_EXPANSION_LENGTH = 100_000;

interface Rule {
  prerequisites: string[];
  recipe: string[];
}

export class Makefile {
  readonly #variables = new Map([['MAKE', 'make']]);
  readonly #rules = new Map<string, Rule>();
  readonly #include: (path: string) => string;
  #firstGoal: string | undefined;

  /** `include` gives the text of an included file, or the empty string if there is none or it was given before. */
  constructor(text: string, include: (path: string) => string) {
    this.#include = include;
    this.#read(text);
  }

  /** The files that it has a recipe for. */
  get targets(): string[] {
    return [...this.#rules].filter(([, { recipe }]) => recipe.length > 0).map(([target]) => target);
  }

  /** The shell lines that these goals may run, or those of the default goal. */
  findCommands(goals: string[]): string[] {
    const reached = new Set(goals.length > 0 ? goals : [this.#variables.get('.DEFAULT_GOAL') ?? this.#firstGoal ?? '']);
    for (const goal of reached) for (const next of this.#rules.get(goal)?.prerequisites ?? []) reached.add(next);
    return [...reached]
      .flatMap((goal) => this.#rules.get(goal)?.recipe ?? [])
      .map((line) => this.#expand(line).replace(/^[\s@+-]+/, ''));
  }

  #read(text: string): void {
    let open: Rule[] = [];
    for (const line of text.replace(/\\\r?\n\s*/g, ' ').split(/\r?\n/)) {
      if (line.startsWith('\t')) {
        for (const rule of open) rule.recipe.push(line);
        continue;
      }
      const code = line.replace(/#.*/, '').trim();
      const included = /^[-s]?include\s(.*)/.exec(code);
      const variable = /^(?:export |override )?([\w.-]+)\s*([:?+]*)=(.*)/.exec(code);
      const rule = /^([^:=]+)::?([^;=]*)(?:;(.*))?$/.exec(code);
      if (included) for (const path of this.#words(included[1]!)) this.#read(this.#include(path));
      else if (variable) this.#assign(variable[1]!, variable[2]!, variable[3]!.trim());
      else if (rule) open = this.#words(rule[1]!).map((target) => this.#addRule(target, rule[2]!, rule[3]));
    }
  }

  #assign(name: string, operator: string, value: string): void {
    const before = this.#variables.get(name);
    if (operator === '?' && before !== undefined) return;
    this.#variables.set(name, operator === '+' ? `${before ?? ''} ${value}` : value);
  }

  #addRule(target: string, prerequisites: string, command: string | undefined): Rule {
    if (!/^\.|%/.test(target)) this.#firstGoal ??= target;
    const rule = this.#rules.get(target) ?? { prerequisites: [], recipe: [] };
    rule.prerequisites.push(...this.#words(prerequisites));
    if (command) rule.recipe.push(command);
    this.#rules.set(target, rule);
    return rule;
  }

  #words(text: string): string[] {
    return this.#expand(text).split(/\s+/).filter(Boolean);
  }

  /** What is not known is left as a shell variable, which no path matches. */
  #expand(text: string): string {
    for (let depth = 0; depth < MAX_EXPANSION_DEPTH && text.length < MAX_EXPANSION_LENGTH; depth++) {
      text = text.replace(/(?<!\$)\$[({]([^(){}]*)[)}]/g, (_, name: string) =>
        name === 'CURDIR' ? '.' : (this.#variables.get(name) ?? '$UNKNOWN'),
      );
    }
    return text.replaceAll('$$', '$');
  }
}
