// A server with two tenants and a git host, for the tests of what a worker does with a run.
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gitHost } from '../support/git-host.ts';
import type { ModelRequest, Turn, Turns, Wire } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { clientOf, serve } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';

export const TOKENS = { shop: 'shop-4f9c1b7e2d8a46035f9c1b7e2d8a4603', bank: 'bank-7a1e5c3b9d2f48607a1e5c3b9d2f4860' };

/** A model that plays the turns which the latest plan lists, and then repeats the results that it got. */
function followPlan({ messages }: ModelRequest): Turn {
  const at = messages.findLastIndex(({ role, text }) => role === 'user' && text.includes('PLAN '));
  const turns = at < 0 ? [] : JSON.parse(/PLAN (.*)/.exec(messages[at]!.text)![1]!);
  const since = messages.slice(at + 1);
  const results = since.flatMap((message) => message.results.map(({ text }) => text));
  return turns[since.filter(({ role }) => role === 'assistant').length] ?? { text: results.join('\n') || 'Done.' };
}

export const plan = (...turns: Turn[]) => `PLAN ${JSON.stringify(turns)}`;

/** Something that a test opens when it is ready. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

export interface JobServerOptions {
  args?: string[];
  turns?: Turns;
  wire?: Wire;
  config?: object;
  /** Added to each tenant. Without it there are none, and the operator has every repository. */
  tenant?: object;
  env?: Record<string, string>;
  box?: ReturnType<typeof sandbox>;
}

export async function jobServer(options: JobServerOptions = {}) {
  const { args = [], turns = followPlan, wire = 'openai-compatible', tenant, box = sandbox() } = options;
  const [host, model] = await Promise.all([gitHost(), serveModel(wire, turns, { checkHistory: false })]);
  const repos = [`${host.origin}/*`, `${host.root}/*`];
  const tenants = Object.entries(TOKENS).map(([name, token]) => {
    if (tenant) box.write(`${name}/${name}.txt`, `The files of ${name}`);
    return [name, { token, dir: name, repos, ...tenant }];
  });
  const config = { operator: { repos }, tenants: tenant && Object.fromEntries(tenants), ...options.config };
  const temp = join(box.root, 'tmp');
  mkdirSync(temp);
  const env = {
    ...model.env,
    TRUERUN_MODEL: model.model,
    TRUERUN_CONFIG_CONTENT: JSON.stringify(config),
    TMPDIR: temp,
    ...options.env,
  };
  const server = await serve(args, { box, env });
  const listTemp = (kind: string) =>
    readdirSync(temp).flatMap((name) => (name.startsWith(`truerun-${kind}-`) ? join(temp, name) : []));
  return {
    ...server,
    ...withControls(server),
    shop: withControls(clientOf(server.url, TOKENS.shop)),
    bank: withControls(clientOf(server.url, TOKENS.bank)),
    host,
    model,
    launch: { box, env },
    listTemp,
    listMirrors: () =>
      listTemp('mirrors').flatMap((folder) =>
        readdirSync(folder).flatMap((name) => (/^\d+$/.test(name) ? join(folder, name) : [])),
      ),
  };
}

function withControls(client: ReturnType<typeof clientOf>) {
  const send = (path: string, body: object) =>
    client.api(`/v1/runs/${path}`, {
      method: 'POST',
      body: JSON.stringify(body),
      headers: { 'content-type': 'application/json' },
    });
  return {
    ...client,
    patch: async (id: string) => (await client.api(`/v1/runs/${id}/patch`)).text(),
    say: (id: string, message: string) => send(`${id}/messages`, { message }),
    approve: (id: string, callID: string, allow: boolean) => send(`${id}/approvals/${callID}`, { allow }),
    remove: (id: string) => client.api(`/v1/runs/${id}`, { method: 'DELETE' }),
  };
}
