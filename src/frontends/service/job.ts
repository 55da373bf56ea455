// Turns an accepted request into a job for the runner.
import { resolve } from 'node:path';
import { parseSpec, type RunSpec } from '../../options/spec.ts';
import type { JobOptions } from '../../runner/job.ts';
import { openStore } from '../../runner/sessions.ts';
import type { Setup } from '../../runner/setup.ts';
import { isInside, realPath, shownPath } from '../../util/paths.ts';
import { lowerLimits } from './limits.ts';
import { capPermissions, refusal, type ServerPolicy } from './policy.ts';
import type { AcceptedRequest } from './queue/backend.ts';

/** Checks a request again as its run starts, since the disk may have changed and a worker has its own flags. */
export function prepareJob(
  server: ServerPolicy,
  { serverDeny, deny, ...request }: AcceptedRequest,
): [RunSpec, JobOptions] {
  const { spec } = server.setup;
  server.checkRequestedModel(request.model);
  const dir = resolve(server.root, request.dir);
  const confirm = (real: string): void => {
    if (real !== dir) throw refusal(`dir "${request.dir}" became a link after the run was accepted. Submit it again.`);
  };
  confirm(server.resolveFolder(request.dir));
  const denied = [...new Set([...spec.deny, ...serverDeny])];
  const restrict = (setup: Setup): Setup => {
    confirm(realPath(dir, '.'));
    checkSession(server, request.sessionId, dir);
    return { ...setup, policy: capPermissions({ ...setup, spec }, deny) };
  };
  return [
    parseSpec({ ...spec, ...request, ...lowerLimits(request, spec), dir, deny: denied }, server.env),
    {
      env: server.env,
      editsOff: true,
      configSources: server.setup.configSources,
      rulesRoot: server.root,
      checkModel: (model) => server.checkModel(model),
      restrict,
    },
  ];
}

/** The resources that a run must lock: its session, and its folder if it may write there. */
export function resourcesToLock(server: ServerPolicy, { dir, sessionId, agent = '', deny }: AcceptedRequest): string[] {
  const { project, config } = server.setup;
  const policy = capPermissions(server.setup, deny);
  const mayWrite =
    ['edit', 'bash'].some((permission) => policy.best(permission).action === 'allow') ||
    Object.values(config.mcp ?? {}).some(({ type, enabled }) => type === 'local' && enabled !== false);
  return [
    ...(mayWrite && !project.agents.get(agent)?.readOnly ? [resolve(server.root, dir)] : []),
    ...(sessionId === undefined ? [] : [`session ${sessionId.replaceAll('/', '%2F')}`]),
  ];
}

function checkSession({ env, root }: ServerPolicy, id: string | undefined, dir: string): void {
  if (id === undefined) return;
  const store = openStore(env);
  const began = store.has(id) ? store.readWorkspace(id) : dir;
  if (!isInside(root, began)) {
    throw refusal(`Session "${id}" belongs to a folder outside the server's --dir. Pick another sessionId.`);
  }
  // The caller has most likely left `dir` out, and expects the session's.
  if (dir === root && began !== dir) {
    throw refusal(`Session "${id}" began in ${shownPath(root, began)}, not in the root. Give its dir.`);
  }
}
