// Plays the user of the built program for the MCP conformance suite. It writes config from what the scenario hands out,
// and starts a run that calls the server's tool. When the run names a login, it does that in place of a browser.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const MAX_LOGINS = 2;
const CALLS = {
  tools_call: { name: 'm_add_numbers', input: { a: 2, b: 3 } },
  'elicitation-sep1034-client-defaults': { name: 'm_test_client_elicitation_defaults', input: {} },
  'sse-retry': { name: 'm_test_reconnection', input: {} },
};

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
const url = process.argv[2];
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');

const oauth = { clientId: given.client_id, clientSecret: given.client_secret, privateKey: given.private_key_pem };
if (scenario === 'auth/basic-cimd') oauth.clientMetadataUrl = 'https://conformance-test.local/client-metadata.json';
if (scenario.startsWith('auth/client-credentials')) {
  // A user knows who issued the client. The suite does not say, so it is looked up.
  const resource = await (await fetch(new URL('/.well-known/oauth-protected-resource/mcp', url))).json();
  Object.assign(oauth, { grant: 'client_credentials', issuer: resource.authorization_servers[0] });
}
process.env.TRUERUN_CONFIG_CONTENT = JSON.stringify({ mcp: { m: { type: 'remote', url, oauth } } });

const call = scenario.startsWith('auth/') ? { name: 'm_test-tool', input: {} } : CALLS[scenario];
writeFileSync('turns.json', JSON.stringify({ turns: [...(call ? [{ calls: [call] }] : []), { text: 'Done.' }] }));

async function logIn(scope) {
  const login = spawn(process.execPath, [program, 'mcp', 'login', 'm', ...(scope ? ['--scope', scope] : [])]);
  createInterface({ input: login.stderr }).on('line', (line) => {
    console.error(line);
    if (line.startsWith('http://localhost:')) void fetch(line);
  });
  const [code] = await once(login, 'close');
  if (code !== 0) process.exit(code);
}

for (let logins = 0; ; logins++) {
  const args = ['run', '-m', 'script/turns.json', ...(call ? ['--require-tool', call.name] : []), 'Call the tool'];
  const { status, stderr } = spawnSync(process.execPath, [program, ...args], { encoding: 'utf8' });
  console.error(stderr);
  const named = /`truerun mcp login m(?: --scope '?([^'`]+)'?)?`/.exec(stderr);
  if (status === 0 || !named || logins === MAX_LOGINS) process.exit(status);
  await logIn(named[1]);
}
