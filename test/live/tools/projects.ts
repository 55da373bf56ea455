// Published projects with their own tests, and toolchains under the home folder to run them.
import { exec } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached, conda } from './install.ts';

const unpack = 'tar -xzf *.t*gz --strip-components 1 && rm *.t*gz';
const fetchArtifact = (name: string) => `mvn -B -q dependency:copy -Dartifact=${name} -DoutputDirectory=.`;

/** `fetch` puts the source in an empty folder. `test` also fills the caches when it runs outside the sandbox. */
export const PROJECTS = {
  npm: {
    marker: 'package.json',
    fetch: `npm pack deep-is@0.1.4 && ${unpack} && npm install --package-lock-only --ignore-scripts`,
    test: 'npm ci --prefer-offline --ignore-scripts --no-audit && npm test',
    passed: /# pass +\d+\s+# ok/,
  },
  pytest: {
    marker: 'setup.py',
    fetch: `pip download --no-deps --no-binary six six==1.17.0 && ${unpack}`,
    // Some of its tests need optional parts of Python, such as Tk.
    test: 'pytest -q -k "not test_move_items"',
    passed: /\d+ passed/,
  },
  cargo: {
    marker: 'Cargo.toml',
    fetch: `cargo new --vcs none get && cd get && cargo add walkdir@=2.5.0 && cargo vendor && cd .. &&
      cp -r get/vendor/walkdir/. . && rm -r get && cargo fetch`,
    test: 'cargo test --lib --quiet',
    passed: /test result: ok\. [1-9]/,
  },
  go: {
    marker: 'go.mod',
    fetch: `go mod download github.com/fatih/color@v1.18.0 &&
      cp -r "$(go env GOMODCACHE)/github.com/fatih/color@v1.18.0/." . && chmod -R u+w .`,
    // Its tests expect colour to be allowed.
    test: 'NO_COLOR= go test -count=1 ./...',
    passed: /^ok\s+github.com\/fatih\/color/m,
  },
  maven: {
    marker: 'pom.xml',
    fetch: `${fetchArtifact('org.codehaus.plexus:plexus-interpolation:1.27:zip:source-release')} &&
      jar -xf *.zip && rm *.zip && cp -r plexus-*/. . && rm -r plexus-*`,
    // One of its tests reads this variable.
    test: 'JAVA_HOME=$(realpath "$(command -v javac)" | sed s,/bin/javac,,) mvn -B test',
    passed: /Tests run: [1-9]\d+, Failures: 0, Errors: 0.*BUILD SUCCESS/s,
  },
};

export async function runOnHost(line: string, cwd: string, PATH = process.env.PATH) {
  await promisify(exec)(line, { cwd, env: { ...process.env, PATH }, maxBuffer: Infinity });
}

/** A PATH that starts with Node, pytest, Rust, Go and Maven, each installed under the home folder. */
export async function installToolchains(): Promise<string> {
  const venv = await cached('venv-pytest-8.4.2', (dir) =>
    runOnHost('python3 -m venv . && bin/pip install --quiet pytest==8.4.2', dir),
  );
  const rustup = join(homedir(), '.cargo/bin');
  const folders = await Promise.all([
    conda('nodejs=24'),
    existsSync(join(rustup, 'cargo')) ? rustup : conda('rust'),
    conda('go-nocgo'),
    cached('maven-3.9.9', (dir) =>
      runOnHost(`${fetchArtifact('org.apache.maven:apache-maven:3.9.9:tar.gz:bin')} && ${unpack}`, dir),
    ).then((dir) => join(dir, 'bin')),
  ]);
  return [join(venv, 'bin'), ...folders, process.env.PATH].join(':');
}

/** The folder that holds a project's source. */
export function fetchProject(name: keyof typeof PROJECTS, path: string): Promise<string> {
  return cached(`project-${name}`, (dir) => runOnHost(PROJECTS[name].fetch, dir, path));
}
