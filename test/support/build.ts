import { execSync } from 'node:child_process';

/** The tests run the built program, so it is built from the source as it stands. */
export function setup() {
  execSync('npm run build:code', { stdio: ['ignore', 'ignore', 'inherit'] });
}
