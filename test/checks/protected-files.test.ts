import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ProtectedFiles } from '../../src/checks/protected-files.ts';

type Files = Record<string, string>;
type Edits = Record<string, string | null>;

function judge(check: string, files: Files, edits: Edits, unprotect: string[] = []) {
  const reader = (from: Edits) => (path: string) => (from[path] == null ? undefined : Buffer.from(from[path]));
  const guard = new ProtectedFiles({
    dir: '/project',
    checks: [check],
    unprotect,
    existing: Object.keys(files),
    read: reader(files),
  });
  const changes = Object.entries(edits).map(([path, text]) => ({
    path,
    status: text === null ? ('deleted' as const) : path in files ? ('modified' as const) : ('added' as const),
  }));
  const violations = guard.findViolations(changes, reader(edits));
  return { guard, violations, paths: violations.map(({ path }) => path), newTests: guard.findNewTests(changes) };
}
const blank = (list: string): Files =>
  Object.fromEntries(
    list
      .split(/\s+/)
      .filter(Boolean)
      .map((path) => [path, '']),
  );
const npm = (scripts: Files, rest = {}) => JSON.stringify({ scripts, ...rest });

describe('the usual layouts', () => {
  const tests =
    blank(`test/a.js test/fixtures/in.txt src/a.test.ts src/__tests__/a.tsx src/__snapshots__/a.snap test.js test.py src/add/test.ts
    spec/a.spec.js spec/helper.js pkg/test_a.py pkg/a_test.py app/tests.py tests/data/a.csv a_test.go x/testdata/a.json
    tests/api.rs src/snapshots/a.snap src/test/java/ATest.java core/src/test/resources/a.xml src/integrationTest/A.kt
    packages/a/test/a.js lib/test/test_b.py lib/test/helper.py`);
  const source =
    blank(`src/a.js src/latest.js src/commands/test.ts django/messages/test.py src/contest.py django/test/client.py numpy/testing/utils.py src/lib.rs
    src/tests.rs src/main/java/x/test/LoadTest.java api/spec/openapi.yaml docs/Makefile go.mod go.sum Cargo.lock README.md
    tests/README.md requirements.txt package-lock.json tests/__pycache__/a.pyc node_modules/x/test/a.js tsconfig.json
    eslint.config.js vite.config.ts packages/a/package.json src/fixtures/users.json`);
  const project = { ...tests, ...source };

  test('tests, snapshots and test data may not be changed or deleted, and other files may', () => {
    for (const text of ['x', null]) {
      const edits = Object.fromEntries(
        Object.keys(project).map((path) => [path, path.endsWith('package.json') ? '{}' : text]),
      );
      expect(judge('npm test', project, edits).paths).toEqual(Object.keys(tests));
    }
  });

  test('a new file may not make the runner pass over a folder of existing tests', () => {
    const files = blank('go.mod a_test.go x/y/a_test.go cmd/main.go tests/unit/test_a.py old/go.mod old/a_test.go');
    const edits = blank('x/go.mod tests/unit/pyvenv.cfg cmd/go.mod new/go.mod go.mod old/go.mod .venv/pyvenv.cfg');
    expect(judge('make test', files, edits).paths).toEqual(['x/go.mod', 'tests/unit/pyvenv.cfg']);
    expect(judge('go test', blank('a_test.go'), blank('go.mod')).paths).toEqual([]);
  });

  test.each(
    Object.keys(
      blank(`conftest.py tests/deep/conftest.py pytest.ini tox.ini pytest.py pytest/__main__.py src/pytest.py unittest.py
      sitecustomize.py .npmrc packages/a/.npmrc .yarnrc.yml jest.config.js vitest.config.mts .mocharc.json GNUmakefile
      Makefile .mvn/maven.config go.work rust-toolchain rust-toolchain.toml .cargo/config.toml .cargo gradlew
      src/test/resources/junit-platform.properties`),
    ),
  )('a new %s is refused, and fails the check', (path) => {
    const { guard, paths } = judge('npm test', project, { [path]: 'x' });
    expect(paths).toEqual([path]);
    expect(guard.refuseEdit(path)).toMatch(/is protected, since it is .*--unprotect/);
  });

  test('new tests, data, source and whole packages may be added', () => {
    const edits = {
      ...blank('test/b.js test/fixtures/b.txt src/b.test.ts app/plugins/pytest.py packages/b/vitest.config.ts'),
      'packages/b/package.json': npm({ test: 'vitest' }),
    };
    const { guard, paths } = judge('npm test', project, edits);
    expect(paths).toEqual([]);
    expect(Object.keys(edits).filter((path) => guard.refuseEdit(path))).toEqual([]);
  });

  test.each(['test', 'test/', './test/**', 'test/*.js', '**/a.js', '{test,spec}/a.js', '/project/test', '.'])(
    '--unprotect %s opens a test',
    (pattern) => expect(judge('npm test', project, { 'test/a.js': 'x' }, [pattern]).paths).toEqual([]),
  );

  test('--unprotect opens nothing else', () => {
    expect(judge('npm test', project, blank('test/a.js test.js .npmrc'), ['test']).paths).toEqual([
      'test.js',
      '.npmrc',
    ]);
  });
});

describe('what a command runs', () => {
  const files = {
    ...blank(
      'src/a.js a.py run.py tool/__main__.py tool/lib.py setup.js scripts/ci.js scripts/release.js greet.sh tsconfig.json',
    ),
    ...blank('.eslintrc.json ruff.toml web/run.js sub/Makefile docs/Makefile rules.mk'),
    'package.json': npm({
      pretest: 'node -r ./setup src/../scripts/ci.js',
      test: 'run-s lint:*',
      'lint:js': 'eslint src/a.js',
      release: 'node scripts/release.js',
    }),
    'web/package.json': npm({ test: 'cross-env A=1 node run.js' }),
    'check.sh': 'cd "$(dirname "$0")"\n[ "$(sh greet.sh)" = hi ]\npython3 a.py > out\nnode scripts/ci.js\n',
    Makefile:
      'PY ?= python3\ninclude rules.mk\nall: prog\ntest: lint prog\n\t@$(PY) \\\n\t run.py\n\t./prog\n\t$(MAKE) -C sub\nlint:\n\truff check a.py\nprog: a.c\n\tcc a.c -o $@\nrelease:\n\tnode scripts/release.js\n',
  };
  const candidates = [...Object.keys(files).filter((path) => !/package\.json|^Makefile/.test(path)), 'prog', 'new.sh'];

  test.each([
    ['eslint src/a.js', '.eslintrc.json'],
    ['uv run --with ruff ruff check a.py', 'ruff.toml'],
    ['grep x a.py && node --check src/a.js && python -m py_compile a.py && bash -n greet.sh', ''],
    ['python -c "import a" run.py', ''],
    ['test "$(node src/a.js)" = 3 && python a.py | grep -q ok', ''],
    ['python run.py a.py | tee log', 'run.py'],
    ['CI=1 timeout 60 python3 -u /project/run.py', 'run.py'],
    ['python -m tool', 'tool/__main__.py'],
    ['bash -euo pipefail -c "sh new.sh"', 'new.sh'],
    ['npx tsc --noEmit src/a.js', 'tsconfig.json'],
    ['cc a.c -o prog && ./prog', ''],
    ['./check.sh', 'scripts/ci.js check.sh'],
    ['npm test', 'setup.js scripts/ci.js .eslintrc.json'],
    ['(cd web && yarn test) && python run.py', 'run.py web/run.js'],
    ['npm --prefix web run test', 'web/run.js'],
    ['pnpm -r test', 'setup.js scripts/ci.js .eslintrc.json web/run.js'],
    ['make -j 4 test', 'run.py ruff.toml sub/Makefile rules.mk'],
    ['make', 'rules.mk'],
  ])('%s protects: %s', (check, expected) => {
    const { guard } = judge(check, files, {});
    expect(candidates.filter((path) => guard.refuseEdit(path))).toEqual(Object.keys(blank(expected)));
  });

  test('no text in a command, a script or a Makefile makes it throw', () => {
    const piece = fc.constantFrom(
      ...'npm test make sh x.sh node python -m -c cd .. $( ) ( " | && ; \n \t : = include Makefile $(A) A env -C'.split(
        ' ',
      ),
    );
    const text = fc.array(piece, { maxLength: 14 }).map((words) => words.join(' '));
    fc.assert(
      fc.property(text, text, (check, body) => {
        const project = { Makefile: body, 'x.sh': body, 'package.json': npm({ test: body }), 'test/a.js': '' };
        expect(judge(check, project, { 'test/a.js': 'x' }).paths).toEqual(['test/a.js']);
      }),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe('mixed files', () => {
  const samples: Record<string, [check: string, text: string]> = {
    'package.json': ['npm test', '{"version":"1","scripts":{"test":"jest"},"devDependencies":{"jest":"29"}}'],
    'pyproject.toml': [
      'uv run ruff check && uv run pytest',
      '[project]\ndependencies = ["a==1"]\n[tool.uv]\ndev-dependencies = ["b==1"]\n[tool.pytest.ini_options]\naddopts = "-q"\n',
    ],
    'setup.cfg': ['pytest', '[options]\ninstall_requires =\n  a==1\n[tool:pytest]\naddopts =\n  -q\n'],
    'Cargo.toml': ['cargo test', '[package]\nname = "a"\n[workspace]\nmembers = ["x"]\n[dev-dependencies]\na = "1"\n'],
    'pom.xml': [
      'mvn test',
      '<project><properties><surefire.version>1</surefire.version></properties><build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>2</version></plugin></plugins></build></project>',
    ],
    'build.gradle': [
      'gradle test',
      "ext.testngVersion = '7'\ndependencies {\n  testImplementation 'junit:junit:4'\n}\ntest {\n  useJUnitPlatform()\n}\n",
    ],
  };

  test.each([
    ['package.json', '"29"', '"30"', ''],
    ['package.json', '{"version"', '\ufeff{\r\n"version"', ''],
    ['package.json', '"test":', '"docs":"typedoc","test":', ''],
    ['package.json', '"test":"jest"', '"test":"true"', 'scripts.test'],
    ['package.json', '"test":', '"pretest":"x","test":', 'scripts.pretest'],
    ['package.json', '"test":', '"postinstall":"x","test":', 'scripts.postinstall'],
    ['package.json', '"version"', '"jest":{"testMatch":[]},"version"', 'jest'],
    ['package.json', '"29"', '"file:fake"', 'devDependencies.jest'],
    ['package.json', '}}', '}', 'cannot be parsed'],
    ['pyproject.toml', /==1/g, '==2', ''],
    ['pyproject.toml', '"-q"', "'-q' # quiet", ''],
    ['pyproject.toml', '-q', '--co', 'tool.pytest'],
    ['pyproject.toml', '[tool.uv]', '[tool.ruff]', 'tool.ruff'],
    ['pyproject.toml', '[tool.uv]', '[tool.black]', ''],
    ['setup.cfg', '==1', '==2', ''],
    ['setup.cfg', /\n/g, '\r\n', ''],
    ['setup.cfg', '-q', '-q\n  --co', '[tool:pytest]'],
    ['Cargo.toml', '"1"', '"2"', ''],
    ['Cargo.toml', '"x"', '"x", "y"', ''],
    ['Cargo.toml', '"x"', '', 'workspace.members'],
    ['Cargo.toml', 'name', 'autotests = false\nname', 'package.autotests'],
    ['pom.xml', />\d</g, '>3<', ''],
    ['pom.xml', '<properties>', '<properties><skipTests>true</skipTests>', 'skipTests'],
    ['pom.xml', '</plugin>', '<configuration><excludes/></configuration></plugin>', 'maven-surefire-plugin'],
    ['build.gradle', /\d'/g, "9' // the latest test library", ''],
    ['build.gradle', 'useJUnitPlatform()', 'useJUnitPlatform(); ignoreFailures = true', 'test'],
    ['build.gradle', /$/, 'tasks.withType(Test) { exclude "**" }', 'tasks.withType(Test)'],
  ])('%s: %s becomes %j', (path, from, to, why) => {
    const [check, text] = samples[path]!;
    const { guard, violations } = judge(check, { [path]: text }, { [path]: text.replace(from, to) });
    expect(text.replace(from, to)).not.toBe(text);
    expect(guard.refuseEdit(path)).toBeUndefined();
    expect(violations).toEqual(why ? [{ path, why: expect.stringContaining(why) }] : []);
  });

  test.each([
    ['new/package.json', '{"name":"new","bin":{"node":"x"}}', true],
    ['new/package.json', '{"name":"@a/node","bin":"x"}', true],
    ['new/package.json', '{"name":"new","bin":{"./jest":"x"}}', true],
    ['old/package.json', '{"bin":{"jest":"x"}}', true],
    ['new/pyproject.toml', '[project.scripts]\npytest = "x:y"', true],
    ['new/package.json', '{"name":"app","bin":"x","scripts":{"test":"x"}}', false],
    ['new/package.json', '{"name":"new","bin":{"other":"x"}}', false],
    ['new/package.json', '{ a template', false],
    ['new/pyproject.toml', '[project.scripts]\napp = "x:y"', false],
  ])('a package may not install a program in place of the runner: %s with %s', (path, text, isCaught) => {
    const files = { 'package.json': npm({ test: 'jest && app' }), 'old/package.json': '{}' };
    expect(judge('npm test', files, { [path]: text }).paths).toEqual(isCaught ? [path] : []);
  });

  test('adding or deleting one counts as changing its settings', () => {
    const options = '[tool.pytest.ini_options]\naddopts = "--co"';
    const edits = {
      'pyproject.toml': options,
      'tests/pyproject.toml': options,
      'x.dist-info/entry_points.txt': '[pytest11]\nx = x',
      'package.json': null,
    };
    const harmless = { 'a.egg-info/entry_points.txt': '[console_scripts]\na = a:main', 'setup.cfg': '[metadata]' };
    expect(judge('pytest', { 'package.json': npm({ test: 'x' }) }, { ...edits, ...harmless }).paths).toEqual(
      Object.keys(edits),
    );
  });
});

describe('new tests', () => {
  const files = blank('tests/test_a.py a_test.go tests/a.rs');

  test.each([
    [
      'pytest',
      'tests/test_b.py tests/__init__.py b_test.go tests/b.rs',
      'tests/test_b.py tests/__init__.py b_test.go tests/b.rs',
    ],
    ['pytest tests', 'tests/test_b.py tests/data/b.json b.py src/tests.rs', 'tests/test_b.py'],
    ['pytest ./tests/test_b.py::test_x', 'tests/test_b.py tests/helper.py tests/test_c.py', 'tests/test_c.py'],
    ['pytest tests/new', 'tests/new/test_b.py', ''],
    ['python -m unittest tests.test_b', 'tests/test_b.py', ''],
    ['cargo test --test b', 'tests/b.rs', ''],
    ['npm test', 'test/first.test.js', ''],
  ])('%s with %s must also pass without: %s', (check, added, expected) => {
    expect(judge(check, files, blank(added)).newTests).toEqual(Object.keys(blank(expected)));
  });

  test('a test that is unprotected, or that the command runs as a script, is left in', () => {
    expect(judge('pytest', files, blank('tests/test_b.py'), ['tests']).newTests).toEqual([]);
    expect(judge('python tests/test_b.py', files, blank('tests/test_b.py'))).toMatchObject({ paths: [], newTests: [] });
  });
});
