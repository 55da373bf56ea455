import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { HostEnvironment } from '../../src/environment/host.ts';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import { Policy } from '../../src/permissions/policy.ts';
import { type SessionEntry, findViews } from '../../src/session/session.ts';
import { builtinTools } from '../../src/tools/registry.ts';
import type { ToolContext } from '../../src/tools/tool.ts';
import { realPath } from '../../src/util/paths.ts';

export function folderWith(files: Record<string, string | Uint8Array> = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'truerun-tools-')));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

/** The built-in tools and a policy, over a real folder. */
export function toolbox(files: Record<string, string | Uint8Array> = {}, options: Partial<PolicyOptions> = {}) {
  const dir = options.dir ?? folderWith(files);
  const none = { env: {}, config: [], allow: [], deny: [], privateFolders: [], namedFiles: [] };
  const policy = Policy.create({ dir, ...none, ...options });
  const aborter = new AbortController();
  const entries: SessionEntry[] = [];
  const secrets = new Secrets();
  const environment = new HostEnvironment(dir, { PATH: process.env.PATH }, secrets);
  onTestFinished(() => environment.close());
  const context: ToolContext = {
    dir,
    signal: aborter.signal,
    traceContext: {},
    environment,
    project: { skills: new Map() },
    resolvePath: (path) => realPath(dir, path),
    mayShow: policy.mayShow.bind(policy),
    authorize: async () => {},
    fileViews: (path) => findViews(entries, path),
    secrets,
    emit: () => {},
    shareOutput: () => {},
  };
  const tool = (name: string) => builtinTools.find((candidate) => candidate.name === name)!;
  const call = async (name: string, input: object) => {
    const { views, leftover: _, ...result } = await tool(name).run(tool(name).parse(input), context);
    entries.push({ type: 'message', id: '', message: { role: 'tool', content: [] }, files: views });
    return result;
  };
  const output = async (name: string, input: object) => (await call(name, input)).output;
  const decide = async (name: string, input: object, by = policy) =>
    by.decide(await tool(name).access(tool(name).parse(input), dir));
  return { dir, policy, context, environment, secrets, aborter, call, output, decide };
}
