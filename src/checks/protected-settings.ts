// Mixed files hold both what defines a check and what ordinary work changes, such as dependencies. This picks out the
// first kind, so that it alone is compared.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parseXml, XmlElement } from '@rgrove/parse-xml';
import { parse as parseToml } from 'smol-toml';
import { isObject } from '../util/json.ts';
import { type CheckCommands, runsScript } from './protected-commands.ts';

interface Setting {
  name: string;
  value: unknown;
  /** It may be added, but not changed or removed, as another module of a workspace. */
  mayAdd?: boolean;
}

type Reader = (text: string, commands: CheckCommands) => Setting[];

const READERS: [name: RegExp, read: Reader][] = [
  [/^package\.json$/, readPackageJson],
  [/^pyproject\.toml$/, readPyproject],
  [/^(setup\.cfg|entry_points\.txt)$/, readIni],
  [/^Cargo\.toml$/, readCargo],
  [/^pom\.xml$/, (text) => readPom(parseXml(text, { ignoreUndefinedEntities: true }).root!, '')],
  [/\.gradle(\.kts)?$/, readGradle],
];

function findReader(path: string): Reader | undefined {
  return READERS.find(([name]) => name.test(posix.basename(path)))?.[1];
}

/** Whether a file of this name holds a check's settings among others, so that it is compared setting by setting. */
export function isMixedFile(path: string): boolean {
  return findReader(path) !== undefined;
}

/** The scripts and test settings in a mixed file. Throws if the file cannot be parsed. */
export function readSettings(path: string, text: string | undefined, commands: CheckCommands): Setting[] {
  return text?.trim() ? findReader(path)!(text, commands).filter(({ value }) => value !== undefined) : [];
}

/** The names of the settings that were changed, removed, or added without leave. */
export function findChangedSettings(before: Setting[], after: Setting[]): string[] {
  const lacks = (list: Setting[], { name, value }: Setting): boolean =>
    !list.some((other) => other.name === name && isDeepStrictEqual(other.value, value));
  const changed = [
    ...before.filter((setting) => lacks(after, setting)),
    ...after.filter((setting) => !setting.mayAdd && lacks(before, setting)),
  ];
  return [...new Set(changed.map(({ name }) => name))];
}

/** What a runner is started with, whether or not the check names it. */
const INTERPRETERS = /^(node|npm|npx|sh|bash|python[\d.]*|pytest)$/;

/** The programs that a manifest installs under a name that the check relies on. Throws if it cannot be parsed. */
export function listInstalledRunners(path: string, text: string, { programs }: CheckCommands): string[] {
  if (posix.basename(path) === 'pyproject.toml') {
    const data = parseToml(text);
    const scripts = ['project.scripts', 'tool.poetry.scripts'].flatMap((table) => listEntries(data, table));
    return scripts.map(([name]) => name).filter((name) => INTERPRETERS.test(name));
  }
  if (posix.basename(path) !== 'package.json') return [];
  const data: unknown = JSON.parse(text);
  const own = posix.basename(String(lookUp(data, 'name')));
  const bin = lookUp(data, 'bin');
  const names = typeof bin === 'string' ? [own] : listEntries(data, 'bin').map(([name]) => posix.basename(name));
  // A program with its package's name is the one under test.
  return names.filter((name) => INTERPRETERS.test(name) || (programs.has(name) && name !== own));
}

function lookUp(data: unknown, name: string): unknown {
  return name.split('.').reduce((at, key) => (isObject(at) ? at[key] : undefined), data);
}

function pick(data: unknown, names: string[]): Setting[] {
  return names.map((name) => ({ name, value: lookUp(data, name) }));
}

function listEntries(data: unknown, name: string): [string, unknown][] {
  const table = lookUp(data, name);
  return isObject(table) ? Object.entries(table) : [];
}

function listMembers(data: unknown, name: string): Setting[] {
  const list = lookUp(data, name);
  return Array.isArray(list) ? list.map((value: unknown) => ({ name, value, mayAdd: true })) : [];
}

const PACKAGE_TEST_SETTINGS = ['jest', 'vitest', 'mocha', 'ava', 'tap', 'jasmine', 'c8', 'nyc', 'wireit'];

function readPackageJson(text: string, { packageScripts, programs }: CheckCommands): Setting[] {
  const data: unknown = JSON.parse(text);
  // Set-up runs the scripts of an install, which could plant a program.
  const asked = [...packageScripts, 'test', 'install', 'prepare', 'prepublish', 'dependencies'];
  const scripts = listEntries(data, 'scripts').map(([script, value]) => ({
    name: `scripts.${script}`,
    value,
    mayAdd: !asked.some((name) => runsScript(name, script)),
  }));
  // A new version of the runner is an update, but a local folder or another package under its name replaces it.
  const replaced = ['dependencies', 'devDependencies', 'optionalDependencies', 'overrides', 'resolutions'].flatMap(
    (list) =>
      listEntries(data, list)
        .filter(([name, source]) => programs.has(name) && /^(file:|link:|portal:|npm:|\.|\/)/.test(String(source)))
        .map(([name, value]) => ({ name: `${list}.${name}`, value })),
  );
  const tools = [
    ...PACKAGE_TEST_SETTINGS,
    ...['prettier', 'xo', 'standard'].filter((name) => programs.has(name)),
    ...(programs.has('eslint') ? ['eslintConfig', 'eslintIgnore'] : []),
  ];
  return [...scripts, ...replaced, ...listMembers(data, 'workspaces'), ...pick(data, tools)];
}

/** Their tables list dependencies too. */
const PYTHON_PACKAGE_MANAGERS = new Set(['uv', 'poetry', 'pdm', 'hatch', 'rye', 'pixi', 'setuptools']);

function readPyproject(text: string, { programs }: CheckCommands): Setting[] {
  const data = parseToml(text);
  const tools = [
    'pytest',
    'tox',
    'coverage',
    'poe',
    'taskipy',
    'pdm.scripts',
    'rye.scripts',
    'poetry.plugins.pytest11',
  ];
  const hatch = listEntries(data, 'tool.hatch.envs').map(([name]) => `hatch.envs.${name}.scripts`);
  const run = [...programs].filter((name) => !PYTHON_PACKAGE_MANAGERS.has(name));
  return pick(data, ['project.entry-points.pytest11', ...[...tools, ...hatch, ...run].map((name) => `tool.${name}`)]);
}

/** Python's dialect of INI continues a value on indented lines, so the sections are compared line by line. */
function readIni(text: string, { programs }: CheckCommands): Setting[] {
  return text.split(/^(?=\[)/m).flatMap((section) => {
    const [header = '', ...lines] = section.split('\n').map((line) => line.replace(/(?<!\s)\s*([=:])\s*/, '$1').trim());
    const tool = /^\[(?:tool:)?(\w+)/.exec(header)?.[1] ?? '';
    const definesCheck = /^(pytest|pytest11|tox|testenv|coverage|nosetests|aliases)$/.test(tool) || programs.has(tool);
    if (!definesCheck && !lines.some((line) => line.startsWith('pytest11='))) return [];
    return [{ name: header, value: lines.filter((line) => /^[^#;]/.test(line)) }];
  });
}

function readCargo(text: string, { programs }: CheckCommands): Setting[] {
  const data = parseToml(text);
  const switches = ['test', 'doctest', 'harness', 'required-features'];
  const binaries = Array.isArray(data.bin) ? data.bin : [];
  return [
    ...pick(data, ['test', 'package.autotests', 'profile.test', 'workspace.default-members', 'workspace.exclude']),
    ...pick(data, [
      ...switches.map((name) => `lib.${name}`),
      ...(programs.has('clippy') ? ['lints', 'workspace.lints'] : []),
    ]),
    ...binaries.flatMap((bin) => switches.map((name) => ({ name: `bin.${name}`, value: lookUp(bin, name) }))),
    ...listMembers(data, 'workspace.members'),
    ...listMembers(data, 'features.default'),
  ];
}

const MAVEN_TEST_PROPERTY =
  /^(skip(Tests|ITs|Exec)?|test|groups|excludedGroups|argLine|(maven\.(test|main)|surefire|failsafe)\..*)$/;

function readPom(element: XmlElement, parent: string): Setting[] {
  const { name } = element;
  const children = listElements(element);
  if (name === 'module') return [{ name: 'modules', value: flatten(element), mayAdd: true }];
  if (name === 'dependencies') return [];
  if (parent === 'properties') {
    return MAVEN_TEST_PROPERTY.test(name) && !/version$/i.test(name) ? [{ name, value: flatten(element) }] : [];
  }
  if (/^(test(SourceDirectory|OutputDirectory|Resources|Excludes|Includes)|skip|skipTests|skipMain)$/.test(name)) {
    return [{ name, value: flatten(element) }];
  }
  // A project that is packaged as a POM runs no tests.
  if (name === 'packaging' && element.text.trim() === 'pom') return [{ name, value: 'pom' }];
  const plugin = name === 'plugin' && children.find((child) => child.name === 'artifactId')?.text.trim();
  if (plugin && /surefire|failsafe|antrun|exec-maven/.test(plugin)) {
    const settings = children.filter((child) => /^(configuration|executions)$/.test(child.name));
    return settings.map((child) => ({ name: plugin, value: flatten(child) }));
  }
  const settings = children.flatMap((child) => readPom(child, name));
  if (name !== 'profile') return settings;
  // A profile's settings matter only together with what turns it on.
  const activation = children.filter((child) => /^(id|activation)$/.test(child.name)).map(flatten);
  return settings.map((setting) => ({ ...setting, value: [setting.value, activation] }));
}

function listElements({ children }: XmlElement): XmlElement[] {
  return children.filter((child) => child instanceof XmlElement);
}

/** An element without its comments and layout. */
function flatten(element: XmlElement): unknown {
  const children = listElements(element);
  return [element.name, children.length > 0 ? children.map(flatten) : element.text.trim()];
}

const MAX_GRADLE_DEPTH = 100;
/** The search for the end of a string or comment is bounded, or many that never end would take quadratic time. */
const GRADLE_TOKEN =
  /"(?:\\.|[^"\\\n]){0,1000}"|'(?:\\.|[^'\\\n]){0,1000}'|\/\/.*|\/\*(?:(?!\/\*)[^])*?\*\/|\w+|\S|\n/g;
const GRADLE_TEST_WORD =
  /(?<![a-z])(tests?|check)(?![a-z])|Test|taskGraph|startParameter|apply ?\(? ?from|enabled|onlyIf/;

/** A Gradle build is a program. Its statements about tests are compared, each with the blocks around it. */
function readGradle(text: string): Setting[] {
  const settings: Setting[] = [];
  const blocks: string[] = [];
  let words: string[] = [];
  for (const [token] of `${text}\n`.matchAll(GRADLE_TOKEN)) {
    if (/^\/[/*]/.test(token)) continue;
    if (!/^[{};\n]$/.test(token)) {
      words.push(token.replaceAll("'", '"'));
      continue;
    }
    const statement = words.join(' ');
    words = [];
    if (token === '{') blocks.push(statement);
    else if (statement && !blocks.some((block) => /^(dependencies|plugins|repositories)$/.test(block))) {
      settings.push(...readGradleStatement(statement, blocks));
    }
    if (token === '}') blocks.pop();
    if (blocks.length > MAX_GRADLE_DEPTH) throw new Error(`its blocks are nested more than ${MAX_GRADLE_DEPTH} deep`);
  }
  return settings;
}

function readGradleStatement(statement: string, blocks: string[]): Setting[] {
  if (/^include\b/.test(statement)) {
    return [...statement.matchAll(/"[^"]*"/g)].map(([value]) => ({ name: 'include', value, mayAdd: true }));
  }
  const value = [...blocks, statement];
  const definesCheck = GRADLE_TEST_WORD.test(value.join(' ')) && !/version\W*=/i.test(statement);
  return definesCheck ? [{ name: (blocks[0] ?? statement).replace(/ ?([^\w ]) ?/g, '$1'), value }] : [];
}
