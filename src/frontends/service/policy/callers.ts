// Who may use a server: the operator and the tenants of its config, each with what it is allowed.
import { createHash, timingSafeEqual } from 'node:crypto';
import { Secrets } from '../../../core/secrets.ts';
import type { Config } from '../../../options/config/schema.ts';
import { OPERATOR, type TenantConfig } from '../../../options/config/service.ts';
import { Failure } from '../../../protocol/failure.ts';
import { isInside, realPath } from '../../../util/paths.ts';
import { isCallbackPattern, isRepoPattern } from './allowlists.ts';

const MIN_TOKEN_LENGTH = 16;
const MIN_DISTINCT_CHARACTERS = 4;
const MIN_CALLBACK_KEY_BYTES = 16;
const CALLBACK_SECRET = /^(?:whsec_)?((?:[a-z\d+/]{4})*(?:[a-z\d+/]{2}==|[a-z\d+/]{3}=)?)$/i;

/** A tenant, or the operator, whom nothing narrows. */
export interface Caller extends Omit<TenantConfig, 'token'> {
  /** What runs, usage and the log show. */
  name: string;
  /** Undefined for the operator. */
  tenant: string | undefined;
  /** The real path of the folder that its runs may work in. */
  dir?: string | undefined;
  repos: string[];
  callbacks: string[];
}

export const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** The callers of one version of the config. The constructor throws `invalid_input` if they cannot be kept apart. */
export class Callers {
  readonly operator: Caller;
  readonly tenants: Caller[];
  readonly #byToken: { digest: Buffer; caller: Caller }[] = [];

  constructor({ tenants = {}, operator }: Config, operatorToken: string, root: string) {
    this.tenants = Object.entries(tenants).map(([name, { token, dir, repos = [], callbacks = [], ...rest }]) => {
      const caller = { ...rest, name, tenant: name, dir: dir && realPath(root, dir), repos, callbacks };
      this.#add(caller, token.trim(), `tenants.${name}.token`);
      checkLists(caller, `tenants.${name}`);
      return caller;
    });
    const own = { name: OPERATOR, tenant: undefined, dir: root, repos: [], callbacks: [], ...operator } as Caller;
    checkLists(own, OPERATOR);
    // The operator can read these through other runs already. Any other repository has to be listed.
    const reachable = [root, `${root}/*`, ...this.tenants.flatMap(({ repos }) => repos)];
    this.operator = { ...own, repos: [...new Set([...own.repos, ...reachable])] };
    this.#add(this.operator, operatorToken, 'TRUERUN_TOKEN');
    checkFolders(this.tenants, root);
  }

  /** The caller whose token this is. The time that it takes depends on no token. */
  authenticate(token: string): Caller | undefined {
    const given = sha256(token);
    return this.#byToken.filter(({ digest }) => timingSafeEqual(digest, given))[0]?.caller;
  }

  /** The owner of a run. It is undefined if the run's tenant has left the config. */
  findOwner(tenant: string | undefined): Caller | undefined {
    return tenant === undefined ? this.operator : this.tenants.find(({ name }) => name === tenant);
  }

  #add(caller: Caller, token: string, key: string): void {
    checkToken(token, key);
    const holder = this.authenticate(token);
    if (holder) throw invalid(`${key} is also the token of ${holder.name}. Give each its own.`);
    this.#byToken.push({ digest: sha256(token), caller });
  }
}

function checkToken(token: string, key: string): void {
  if (/[^ -~]/.test(token)) throw invalid(`${key} must be printable ASCII.`);
  // A placeholder such as "change-me" is never masked, so it would show up in streams too.
  const secrets = new Secrets();
  secrets.add(token);
  if (token.length >= MIN_TOKEN_LENGTH && new Set(token).size >= MIN_DISTINCT_CHARACTERS && secrets.withholds(token)) {
    return;
  }
  const fix = `Use at least ${MIN_TOKEN_LENGTH} random characters, as from: openssl rand -hex 24`;
  throw invalid(`${key} is too easy to guess. ${fix}`);
}

function checkLists({ repos, callbacks, callbackSecret }: Caller, key: string): void {
  // An entry is named by its place, since it may hold a password.
  const badRepo = repos.findIndex((pattern) => !isRepoPattern(pattern));
  if (badRepo >= 0) {
    const forms = 'https://git.example.com/shop/*, git@git.example.com:shop/* or /srv/git/shop/*';
    throw invalid(`${key}.repos.${badRepo} can match nothing. Write it as ${forms}, with no password.`);
  }
  const badCallback = callbacks.findIndex((pattern) => !isCallbackPattern(pattern));
  if (badCallback >= 0) {
    const fix = 'Write it as https://ci.example.com/*, with no user or password.';
    throw invalid(`${key}.callbacks.${badCallback} can match nothing. ${fix}`);
  }
  if (callbacks.length === 0 && callbackSecret === undefined) return;
  const [, encoded = ''] = CALLBACK_SECRET.exec(callbackSecret?.trim() ?? '') ?? [];
  if (Buffer.byteLength(encoded, 'base64') >= MIN_CALLBACK_KEY_BYTES) return;
  const problem = callbackSecret ? `is not ${MIN_CALLBACK_KEY_BYTES} or more bytes in base64` : 'is missing';
  throw invalid(`${key}.callbackSecret ${problem}. Make one with: echo "whsec_$(openssl rand -base64 32)"`);
}

function checkFolders(tenants: Caller[], root: string): void {
  for (const { name, dir } of tenants) {
    if (dir === undefined) continue;
    if (!isInside(root, dir)) throw invalid(`tenants.${name}.dir is outside --dir. Name a folder beneath it.`);
    const outer = tenants.find((other) => other.name !== name && other.dir && isInside(other.dir, dir));
    if (outer) throw invalid(`tenants.${name}.dir is within the dir of ${outer.name}. Give each its own folder.`);
  }
}

function invalid(message: string): Failure {
  return new Failure('invalid_input', message);
}
