import type { Secrets } from '../../../core/secrets.ts';
import type { McpConfig } from '../../../options/config/schema.ts';
import type { TokenSource } from './authorized-fetch.ts';
import { ClientCredentials } from './client-credentials.ts';
import { LoginFile } from './login-file.ts';
import { StoredLogin } from './stored-login.ts';

/** What OAuth needs from the run. */
export interface LoginContext {
  secrets: Secrets;
  dataFolder?: string | undefined;
  /** The flags with which `truerun mcp login` finds the same servers as this run. */
  loginFlags?: string[];
}

/** Why OAuth is not used with this server, as the rest of a sentence that starts with its name. */
export function explainNoOAuth(config: McpConfig): string | undefined {
  if (config.type === 'local') return 'is a local program';
  if (config.oauth === false) return 'has "oauth": false';
  const hasOwnHeader = Object.keys(config.headers ?? {}).some((name) => name.toLowerCase() === 'authorization');
  return hasOwnHeader && !config.oauth ? 'has an Authorization header in config' : undefined;
}

/** Where a server's OAuth tokens come from. A server that cannot use OAuth has no source. */
export function createTokenSource(name: string, config: McpConfig, context: LoginContext): TokenSource | undefined {
  if (config.type === 'local' || explainNoOAuth(config)) return undefined;
  const { secrets, dataFolder, loginFlags = [] } = context;
  const oauth = config.oauth || {};
  if (oauth.grant === 'client_credentials')
    return new ClientCredentials(config.url, oauth, `mcp.${name}.oauth`, secrets);
  const file = dataFolder === undefined ? undefined : new LoginFile(dataFolder, config.url, secrets);
  return new StoredLogin(file, oauth, ['truerun', 'mcp', 'login', name, ...loginFlags]);
}
