import type { Action } from './rules.ts';

/** Paths that stay closed, whatever else is allowed, until a rule names them. */
export interface Guard {
  permissions: string[];
  action: Action;
  /** Tried on a path, and on a rule's pattern to see whether it names such paths. */
  covers(path: string): boolean;
}

const SECRETS = [
  /(^|\/)\.git(\/|$)/i,
  /(^|\/)\.env(?![^/]{0,255}[._-](example|sample|template|dist)$)/i,
  /(^|\/)\.(npmrc|netrc)$/i,
  /\.(pem|key)$/i,
  /(^|\/)gha-creds-[^/]*\.json$/i,
  /^\/proc\/.*\/environ$/i,
];

/** What CI, git or a later run will execute or obey. */
const RUN_LATER = /(^|\/)(\.truerun|\.husky|\.github\/workflows|\.gitlab-ci\.yml)(\/|$)/i;

/** The key file is given as rules see it. */
export function guardsFor(keyFile: string | undefined): Guard[] {
  const secret = (covers: Guard['covers']): Guard => ({ permissions: ['read', 'edit'], action: 'deny', covers });
  const key = keyFile?.toLowerCase();
  return [
    ...SECRETS.map((names) => secret((path) => names.test(path))),
    ...(key ? [secret((path) => `/${path.toLowerCase()}`.endsWith(`/${key}`))] : []),
    { permissions: ['edit'], action: 'ask', covers: (path) => RUN_LATER.test(path) },
  ];
}

/** `*.pem` and `*.env` name what they match; `*` and `src/*` only happen to. */
export function names(pattern: string, guard: Guard): boolean {
  return guard.covers(pattern) || guard.covers(pattern.replaceAll('*', ''));
}
