// The usual layouts of JavaScript, Python, Go, Rust, Java and Make projects: which paths are tests, and which define a
// check. Every path here is relative to the workspace.
import { posix } from 'node:path';

/** How one programming language names its sources and its tests. */
export interface Language {
  source: RegExp;
  /** The name of a file that is a test wherever it lies. */
  testName?: RegExp;
}

const LANGUAGES: Language[] = [
  {
    source: /\.[cm]?[jt]sx?$/,
    testName: /([._-](test|spec)|\.(test-d|cy)|^tests?)\.[cm]?[jt]sx?$/,
  },
  { source: /\.py$/, testName: /^(test_.*|.*_test|tests)\.py$/ },
  { source: /\.go$/, testName: /_test\.go$/ },
  { source: /\.rs$/ },
  { source: /\.(java|kt|groovy|scala)$/, testName: /^(Test[A-Z]\w*|\w*(Test|Tests|TestCase|[a-z]IT))\.\w+$/ },
  { source: /\.(c|cc|cpp)$/, testName: /^(test_.*|.*_(unit)?test|tests?)\.\w+$/ },
  { source: /\.(sh|bats)$/, testName: /^(test_.*|.*[._]test)\.sh$|\.bats$/ },
];

/** Tests, mocks and helpers, wherever the folder lies. */
const TEST_FOLDER =
  /(^|\/)(tests|__tests?__|__mocks__|src\/(it|test\/(java|kotlin|groovy|scala|resources)|test[A-Z]\w*|[a-z]+Test))\//;
/** A library may ship a module of such a name, as Django does, so the folder has to look like a suite. */
const LIKELY_TEST_FOLDER = /(?<=^|\/)(test|e2e|cypress)\//g;
/** Often holds a specification, and so counts only if it has tests. */
const SPEC_FOLDER = /(?<=^|\/)specs?\//g;
const TEST_DATA = /(^|\/)(test[_-]?data|__fixtures__|__\w*snapshots__|[^/]+\.(test|spec)\.\w+-snapshots)\//;
const SNAPSHOT = /\.(snap|snapshot|ambr|golden)$|\.approved\.\w+$/;
/** What a runner or a package manager writes while the agent works. */
const GENERATED =
  /(^|\/)(node_modules|site-packages|__pycache__|\.(venv|tox|nox|pytest_cache|mypy_cache|ruff_cache|hypothesis|gradle))\/|(^|\/)(target\/(debug|release|test-classes|surefire-reports)|\.DS_Store$)/;
/** Product code, whatever its name. Rust's unit tests are modules of the crate, which does not compile without them. */
const PRODUCT_CODE = /(^|\/)src\/(main\/(java|kotlin|groovy|scala|resources)\/|.*\.rs$)/;

const MANIFEST = /^(package\.json|pyproject\.toml|setup\.(py|cfg)|go\.mod|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?)$/;

/** A kind of file that decides what a check does, such as a test runner's settings. */
export interface CheckDefinitionFile {
  /** The path from the folder that the file applies to. */
  path: RegExp;
  what: string;
  /**
   * `anywhere`: in any folder. `packages`: where a check runs, and in each package that was there at the start, so that
   * a new package can bring its own. `check`: only where a check runs.
   */
  where: 'anywhere' | 'packages' | 'check';
  /** It counts only if a check runs one of these programs. */
  programs?: string[];
}

const RUNNER = "a test runner's config or plug-in";
const TOOLCHAIN = 'a setting of the toolchain that runs the check';
const TOOL = 'the config of a tool that the check runs';

function define(
  where: CheckDefinitionFile['where'],
  what: string,
  source: string,
  ...programs: string[]
): CheckDefinitionFile {
  return { path: new RegExp(`(?<=^|/)(${source})$`), what, where, ...(programs.length > 0 && { programs }) };
}

const CONFIG_EXTENSION = String.raw`\.([cm]?[jt]sx?|jsonc?|ya?ml)`;

export const DEFINITIONS: CheckDefinitionFile[] = [
  define('anywhere', RUNNER, String.raw`conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize(\.pyc?|/__init__\.py)`),
  define('anywhere', RUNNER, String.raw`junit-platform\.properties|testng\.xml|mocha\.opts|spec/support/jasmine\.\w+`),
  define('anywhere', RUNNER, String.raw`META-INF/services/org\.(junit|testng)\.[\w.]+`),
  define('anywhere', RUNNER, String.raw`((jest|vitest)[.-]setup|setup(Tests|Jest|Vitest))${CONFIG_EXTENSION}`),
  define(
    'packages',
    RUNNER,
    String.raw`(jest|vitest|ava|playwright|cypress|karma|wdio|nyc|c8|web-test-runner)(\.[\w-]+)?\.(config|conf|workspace|projects)(\.[\w-]+)?${CONFIG_EXTENSION}`,
  ),
  define('packages', RUNNER, String.raw`\.(mocha|nyc|c8|tap)rc(${CONFIG_EXTENSION})?|node\.config\.json|bunfig\.toml`),
  define('packages', RUNNER, String.raw`tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.config/nextest\.toml`),
  define('packages', RUNNER, String.raw`vite\.config${CONFIG_EXTENSION}`, 'vitest'),
  define('packages', RUNNER, String.raw`(babel\.config|\.babelrc)(${CONFIG_EXTENSION})?`, 'jest'),
  define('packages', TOOLCHAIN, String.raw`\.npmrc|\.yarnrc(\.yml)?|\.yarn/(releases|plugins)/.+|\.pnpmfile\.[cm]js`),
  define('packages', TOOLCHAIN, String.raw`go\.work|rust-toolchain(\.toml)?|\.cargo(/config(\.toml)?)?`),
  define('packages', TOOLCHAIN, String.raw`\.mvn(/.+)?|mvnw|gradlew|gradle/wrapper/.+`),
  define('check', 'a Makefile', String.raw`GNUmakefile|[Mm]akefile`),
  define('check', TOOL, String.raw`\.?[Jj]ustfile`, 'just'),
  define('check', TOOL, String.raw`[Tt]askfile(\.dist)?\.ya?ml`, 'task'),
  define('check', TOOL, String.raw`deno\.jsonc?`, 'deno'),
  define('packages', TOOL, String.raw`turbo\.jsonc?|nx\.json|lerna\.json`, 'turbo', 'nx', 'lerna'),
  define('packages', TOOL, String.raw`tsconfig(\.[\w-]+)?\.json`, 'tsc', 'vue-tsc', 'tsgo'),
  define('anywhere', TOOL, String.raw`(eslint\.config|\.eslintrc)(${CONFIG_EXTENSION})?|\.eslintignore`, 'eslint'),
  define('anywhere', TOOL, String.raw`(prettier\.config|\.prettierrc)(\.\w+)?|\.prettierignore`, 'prettier'),
  define('anywhere', TOOL, String.raw`biome\.jsonc?|\.ox(lint|fmt)rc\.jsonc?`, 'biome', 'oxlint', 'oxfmt'),
  define('anywhere', TOOL, String.raw`\.?ruff\.toml`, 'ruff'),
  define('packages', TOOL, String.raw`\.flake8|\.?pylintrc`, 'flake8', 'pylint'),
  define('packages', TOOL, String.raw`\.?mypy\.ini|pyrightconfig\.json`, 'mypy', 'pyright'),
  define('packages', TOOL, String.raw`\.golangci\.\w+|staticcheck\.conf`, 'golangci-lint', 'staticcheck'),
  define('packages', TOOL, String.raw`\.?(clippy|rustfmt)\.toml`, 'clippy', 'rustfmt'),
  define('check', TOOL, String.raw`\.pre-commit-config\.yaml`, 'pre-commit'),
];

/** Python looks in the working folder first, so a new module of such a name there replaces the runner or a part of it. */
export const RUNNER_MODULES = ['pytest', '_pytest', 'pluggy', 'iniconfig', 'py', 'unittest', 'doctest', 'argparse'];

export function findLanguage(path: string): Language | undefined {
  return LANGUAGES.find(({ source }) => source.test(path));
}

export function hasTestName(path: string): boolean {
  // Deeper in a project, such a file is more often a `test` subcommand or a library's helpers for its users' tests.
  if (/(^|\/)(commands?|cmd)\/test\.\w+$/.test(path)) return false;
  if (path === 'test.py') return true;
  return findLanguage(path)?.testName?.test(posix.basename(path)) ?? false;
}

export function isGenerated(path: string): boolean {
  return GENERATED.test(path);
}

/** The folder of a path with its closing slash, or the empty string for the workspace itself. */
export function parentFolder(path: string): string {
  return path.slice(0, path.lastIndexOf('/', path.length - 2) + 1);
}

/** Where a project kept its packages and tests at the start. Folders are written as `parentFolder` gives them. */
export class Layout {
  readonly packages = new Set<string>(['']);
  /** Each folder that has a file with a test's name somewhere beneath it. */
  readonly #foldersWithTests = new Set<string>();

  constructor(existing: Iterable<string>) {
    for (const path of existing) {
      if (MANIFEST.test(posix.basename(path))) this.packages.add(parentFolder(path));
      if (!hasTestName(path)) continue;
      for (let at = parentFolder(path); !this.#foldersWithTests.has(at); at = parentFolder(at)) {
        this.#foldersWithTests.add(at);
      }
    }
  }

  /** A `test` is code that a runner may load. A snapshot or test data is only read. */
  classify(path: string): 'test' | 'snapshot' | 'test data' | undefined {
    if (isGenerated(path)) return undefined;
    if (SNAPSHOT.test(path)) return 'snapshot';
    if (TEST_DATA.test(path) && !hasTestName(path)) return 'test data';
    const product = PRODUCT_CODE.exec(path);
    if (product) return this.#isInTestFolder(path.slice(0, product.index + 1)) ? 'test data' : undefined;
    if (hasTestName(path)) return 'test';
    if (!this.#isInTestFolder(path) || /(^|\/)tests?\/README(\.\w+)?$/.test(path)) return undefined;
    return findLanguage(path) ? 'test' : 'test data';
  }

  /** Go passes over a folder that is a module of its own, and pytest one that looks like a virtual environment. */
  hidesTests(newPath: string): boolean {
    return /\/(go\.mod|pyvenv\.cfg)$/.test(newPath) && this.#foldersWithTests.has(parentFolder(newPath));
  }

  #isInTestFolder(path: string): boolean {
    if (TEST_FOLDER.test(path)) return true;
    const find = (name: RegExp): string[] =>
      [...path.matchAll(name)].map((match) => path.slice(0, match.index + match[0].length));
    const liesInPackage = (folder: string): boolean =>
      this.packages.has(parentFolder(folder).replace(/(?<=^|\/)src\/$/, ''));
    return (
      find(LIKELY_TEST_FOLDER).some((folder) => liesInPackage(folder) || this.#foldersWithTests.has(folder)) ||
      find(SPEC_FOLDER).some((folder) => this.#foldersWithTests.has(folder))
    );
  }
}
