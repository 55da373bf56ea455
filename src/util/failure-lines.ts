const FAILURE =
  /\b(FAIL(ED|URES?)?|ERRORS?|Traceback|panicked)\b|^\s*(not ok|panic:|[✗✖×●])|\berror(\[\w+\])?:|: error\b|\w(Error|Exception)\b|\d+ failing/;
/** A test that passes may have "error" in its name. */
const SUCCESS = /^\s*(ok\b|[✓✔]|--- PASS|=== RUN|# Subtest)|\bPASS(ED)?\b|\.\.\. ok$/;

/** Whether a line looks like a test runner's or a compiler's report of a failure. */
export function reportsFailure(line: string): boolean {
  return FAILURE.test(line) && !SUCCESS.test(line);
}
