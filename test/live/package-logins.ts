// Each provider with each kind of login that loads other code, against servers on loopback. No login may look further:
// every metadata endpoint is turned off or is one of these servers.
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { serveBedrock, toBedrockFrames } from '../support/bedrock.ts';
import { apiKey, type Wire, wires } from '../support/model-server.ts';
import { serve } from '../support/network.ts';
import { says, serveOllama } from '../support/ollama.ts';
import type { Sandbox } from '../support/sandbox.ts';
import { serveModel } from '../support/truerun.ts';

type Variables = Record<string, string>;

interface Login {
  model: string;
  name: string;
  /** Starts the servers. Each of the model's `requests` must have `expected` among its headers. */
  serve: (box: Sandbox) => Promise<{ env: Variables; expected: string; requests: { headers: object }[] }>;
}

const done = { text: 'Done.' };
const issued = 'issued-0123456789abcdef';
const inAnHour = () => new Date(Date.now() + 3_600_000);

/** Answers every request with this body, and gives the server's URL. */
async function serveIssuer(body: object | string, headers = {}): Promise<string> {
  const address = await serve((_request, response) => {
    response.writeHead(200, { 'content-type': typeof body === 'string' ? 'text/xml' : 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return `http://${address}`;
}

function put(box: Sandbox, name: string, text: string): string {
  box.write(`../${name}`, text);
  chmodSync(join(box.root, name), 0o700);
  return join(box.root, name);
}

function withKey(provider: string, wire: Wire): Login {
  const prefix = provider.toUpperCase().replace('-', '_');
  return {
    model: `${provider}/any`,
    name: 'a key',
    async serve() {
      const { url, env, requests } = await serveModel(wire, [done]);
      const own = { [`${prefix}_API_KEY`]: apiKey, [`${prefix}_BASE_URL`]: url };
      return { env: provider === wire ? env : own, expected: apiKey, requests };
    },
  };
}

function onAws(name: string, setUp: (box: Sandbox) => Variables | Promise<Variables>): Login {
  return {
    model: 'amazon-bedrock/us.anthropic.claude-opus-4-7',
    name,
    async serve(box) {
      const { env, requests } = await serveBedrock([toBedrockFrames(done), toBedrockFrames(done)]);
      const login = { AWS_EC2_METADATA_DISABLED: 'true', ...(await setUp(box)) };
      return { env: { ...env, ...login }, expected: `Credential=${issued}/`, requests };
    },
  };
}

const awsKeys = () => ({ AccessKeyId: issued, SecretAccessKey: apiKey, Token: apiKey, Expiration: inAnHour() });

function onAzure(credential: string, setUp: (box: Sandbox) => Variables | Promise<Variables>): Login {
  return {
    model: 'azure/any',
    name: credential,
    async serve(box) {
      const { url, requests } = await serveModel('openai', [done]);
      // This names one source of tokens, so no other is tried.
      const env = { AZURE_TOKEN_CREDENTIALS: credential, AZURE_BASE_URL: url, ...(await setUp(box)) };
      return { env, expected: `Bearer ${issued}`, requests };
    },
  };
}

function onVertex(wire: 'google' | 'anthropic', name: string, setUp: (box: Sandbox) => Promise<Variables>): Login {
  return {
    model: `google-vertex/${wire === 'google' ? 'gemini-2.5-pro' : 'claude-sonnet-4-5'}`,
    name,
    async serve(box) {
      const { url, requests } = await serveModel(wire, [done]);
      // Vertex has a path of its own for Claude, which this turns into a query that the mock ignores.
      const GOOGLE_VERTEX_BASE_URL = wire === 'google' ? url : `${url}/messages?path=`;
      const env = { GOOGLE_VERTEX_BASE_URL, GOOGLE_CLOUD_PROJECT: 'shop', ...(await setUp(box)) };
      return { env, expected: `Bearer ${issued}`, requests };
    },
  };
}

const googleToken = { access_token: issued, token_type: 'Bearer', expires_in: 3600 };

export const logins: Login[] = [
  ...wires.map((wire) => withKey(wire, wire)),
  withKey('openrouter', 'openai-compatible'),
  withKey('azure', 'openai'),
  withKey('google-vertex', 'google'),
  {
    model: 'ollama/chat',
    name: 'no login',
    async serve() {
      const { address, chats } = await serveOllama([says(done.text)]);
      return { env: { OLLAMA_HOST: address }, expected: address, requests: chats };
    },
  },

  onAws('a key', () => ({ AWS_ACCESS_KEY_ID: issued, AWS_SECRET_ACCESS_KEY: apiKey })),
  onAws('a credentials file', (box) => ({
    AWS_SHARED_CREDENTIALS_FILE: put(box, 'aws', `[default]\naws_access_key_id=${issued}\naws_secret_access_key=a\n`),
  })),
  onAws('a credential process', (box) => {
    const program = put(box, 'login', `#!/bin/sh\necho '${JSON.stringify({ Version: 1, ...awsKeys() })}'\n`);
    return { AWS_CONFIG_FILE: put(box, 'aws', `[default]\ncredential_process=${program}\n`) };
  }),
  onAws("a container's role", async () => ({ AWS_CONTAINER_CREDENTIALS_FULL_URI: await serveIssuer(awsKeys()) })),
  onAws('a web identity', async (box) => {
    const keys = `<AccessKeyId>${issued}</AccessKeyId><SecretAccessKey>${apiKey}</SecretAccessKey>`;
    const credentials = `<Credentials>${keys}<Expiration>${inAnHour().toISOString()}</Expiration></Credentials>`;
    const action = 'AssumeRoleWithWebIdentity';
    return {
      AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/agent',
      AWS_WEB_IDENTITY_TOKEN_FILE: put(box, 'token', 'proof'),
      AWS_ENDPOINT_URL_STS: await serveIssuer(
        `<${action}Response><${action}Result>${credentials}</${action}Result></${action}Response>`,
      ),
    };
  }),

  onAzure('ManagedIdentityCredential', async () => ({
    IDENTITY_ENDPOINT: await serveIssuer({ access_token: issued, expires_on: Math.round(+inAnHour() / 1000) }),
    IDENTITY_HEADER: 'identity-proof',
  })),
  onAzure('AzureCliCredential', (box) => {
    put(box, 'az', `#!/bin/sh\necho '${JSON.stringify({ accessToken: issued, expiresOn: inAnHour() })}'\n`);
    return { PATH: `${box.root}:${box.env.PATH}` };
  }),

  onVertex('google', "a machine's service account", async () => ({
    GCE_METADATA_HOST: await serveIssuer(googleToken, { 'metadata-flavor': 'Google' }),
  })),
  onVertex('anthropic', 'workload identity federation', async (box) => {
    const account = {
      type: 'external_account',
      audience: 'pool',
      subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
      token_url: await serveIssuer(googleToken),
      credential_source: { file: put(box, 'token', 'proof') },
    };
    const file = put(box, 'account.json', JSON.stringify(account));
    return { METADATA_SERVER_DETECTION: 'none', GOOGLE_APPLICATION_CREDENTIALS: file };
  }),
];
