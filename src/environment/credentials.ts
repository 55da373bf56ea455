import { looksLikeAName, isSecretName, type Secrets } from '../core/secrets.ts';
import { providerSecretFileVariables, providerSecretVariables } from '../model/providers/index.ts';
import type { Env } from '../util/env.ts';

const KEYS = [...providerSecretVariables, 'TRUERUN_TOKEN'];
const HEADERS = ['', 'TRACES_', 'METRICS_', 'LOGS_'].map((signal) => `OTEL_EXPORTER_OTLP_${signal}HEADERS`);
/** Besides the keys, these are variables that contain a secret or lead to one. */
const WITHHELD = new Set([
  ...KEYS,
  ...HEADERS,
  'TRUERUN_QUEUE',
  'TRUERUN_CONFIG_CONTENT',
  ...providerSecretFileVariables,
]);

/** A key that is a plain word may be the name of a folder too, and programs cannot do without these. */
const HOLDS_PATHS = /(PATH|HOME|DIR|^PWD)$/;

const CREDENTIAL_WORD =
  '(token|secret|passw(or)?d|passphrase|credentials?|(^|_)(pass|pat|auth|cookie|dsn)|_pwd|(api|access|private)_?key|webhook(_url)?|connection_?string)';
/** A name that ends like this holds a credential, whatever its value looks like. */
const SURE_NAME = new RegExp(`${CREDENTIAL_WORD}$`, 'i');
/** Names such as AUTH_REGION and CACHE_KEY hold settings as often as credentials, so the value must look random too. */
const LIKELY_NAME = new RegExp(`^(?!.*(public|cache|project|gpg_key$)).*(${CREDENTIAL_WORD}_|(^|_)key$)`, 'i');
const RANDOM_VALUE = /^(?=.*\d)(?=.*[a-z])(?!.*:\/\/)(?=.*[a-z\d+/]{16})\S+$/i;
/** These say where a credential is, or whose it is. */
const ABOUT_A_CREDENTIAL = /_(file|path|dir|sock|name|id|user(name)?|domain|host|url)$/i;
const URL_PASSWORD = /:\/\/[^\s:/@]*:([^\s/]+)@/;

/** The credential in an environment variable, if it has one: its whole value, or the password of a URL in it. */
export function findCredential(name: string, value: string): string | undefined {
  const isNamed =
    SURE_NAME.test(name) || (LIKELY_NAME.test(name) && !ABOUT_A_CREDENTIAL.test(name) && RANDOM_VALUE.test(value));
  const isPathOrNumber = /^(\/[\w.-]+)+\.\w+$|^\d{1,9}$/.test(value);
  return URL_PASSWORD.exec(value)?.[1] ?? (isNamed && !isPathOrNumber ? value : undefined);
}

/** Adds the keys, tokens and passwords in these variables to those that are masked. */
export function registerSecrets(env: Env, secrets: Secrets): void {
  for (const name of KEYS) secrets.add(env[name]);
  for (const [name, value] of Object.entries(env)) {
    const credential = value && findCredential(name, value);
    if (credential) secrets.addShared(credential);
  }
  secrets.add(/:\/\/[^:]*:(.*)@/.exec(env.TRUERUN_QUEUE ?? '')?.[1]);
  for (const header of HEADERS.flatMap((name) => env[name]?.split(',') ?? [])) {
    const [, name = '', value = ''] = /^(.*?)\s*=\s*(.*)/s.exec(header.trim()) ?? [];
    // A key may have any name here, such as `x-honeycomb-team`, but so may a dataset or a tenant.
    if (looksLikeAName(value) && !isSecretName(name)) continue;
    secrets.add(value);
    secrets.add(process.getBuiltinModule('node:querystring').unescape(value));
  }
}

/** The environment for a child process: no key is in it, under its usual name or any other. */
export function withoutKeys(env: Env, secrets: Secrets): Env {
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value]) =>
        value !== undefined && (HOLDS_PATHS.test(name) || !(WITHHELD.has(name) || secrets.withholds(value))),
    ),
  );
}
