// Turns an accepted request into a job for the runner. The request is checked again, since the disk may have changed
// and a worker has its own flags.
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { findGitFolders, listObjectFolders } from '../../../environment/repository.ts';
import { parseSpec, type RunSpec } from '../../../options/spec.ts';
import { parseRules } from '../../../permissions/rules.ts';
import { Failure } from '../../../protocol/failure.ts';
import type { JobOptions } from '../../../runner/job.ts';
import type { Setup } from '../../../runner/setup.ts';
import { findRepositoryRoot, isInside, realPath } from '../../../util/paths.ts';
import { matchRepo } from '../policy/allowlists.ts';
import { capPermissions, refusal, type ServerPolicy } from '../policy/server-policy.ts';
import type { QueuedRun } from '../queue/backend.ts';
import { checkCommands } from '../requests/accept.ts';
import { DEFAULT_MAX_COST, lowerLimits } from '../requests/limits.ts';
import type { AcceptedRequest } from '../requests/request.ts';

export interface Job {
  spec: RunSpec;
  options: JobOptions;
}

/** The spec and the options of a queued run, held to this process's own flags. It throws if they refuse it. */
export async function prepareJob(server: ServerPolicy, { meta: { tenant }, request }: QueuedRun): Promise<Job> {
  const { env, root, setup: own } = server;
  const { repo, deny, serverDeny, tenantPolicy } = request;
  const dir = resolve(root, request.dir);
  const confirm = (real: string): void => {
    if (real !== dir) throw refusal(`dir "${request.dir}" became a link after the run was accepted. Submit it again.`);
  };
  if (repo === undefined) confirm(server.resolveFolder(request.dir));
  else if (matchRepo(repo, tenantPolicy?.repos ?? [], root) !== repo) {
    throw refusal('repo now leads to a repository that you may not use. Check it, and submit the run again.');
  }
  server.checkRequestedModel(request.model);
  if (tenant !== undefined) requireSandbox(own, request);
  await checkCommands(server, { deny: serverDeny }, request, dir);

  const isolation =
    repo === undefined && tenantPolicy?.dir ? closeSharedRepository(resolve(root, tenantPolicy.dir), dir, request) : [];
  const denied = [...new Set([...own.spec.deny, ...serverDeny, ...isolation])];
  const spec = parseSpec({ ...own.spec, ...request, ...lowerLimits(request, own.spec), dir, deny: denied }, env);
  const options: JobOptions = {
    env,
    // In a checkout an edit only goes into the patch. Rules that open some files must still keep the others shut.
    editsOff: repo === undefined || own.policy.best('edit').action !== 'deny',
    configSources: own.configSources,
    // The config may name a key's file or an MCP server's program, and neither may come from a caller's files.
    configRoot: tenantPolicy && root,
    rulesRoot: root,
    defaultMaxCost: DEFAULT_MAX_COST,
    hiddenFolders: [root, realPath('/', tmpdir())],
    neverAsk: tenant === undefined ? undefined : listOperatorRules(own),
    checkModel(model: unknown) {
      // An engine is the operator's own program, so only a tenant's list holds it.
      if (request.engine === undefined) server.checkModel(model);
      const models: unknown[] | undefined = tenantPolicy?.models;
      if (!models || models.includes(model)) return;
      throw refusal(`This server does not offer you ${String(model)}. Use one of ${models.join(', ')}.`);
    },
    restrict(setup) {
      if (repo === undefined) confirm(realPath(dir, '.'));
      return { ...setup, policy: capPermissions({ ...setup, spec: own.spec }, deny) };
    },
  };
  const { models } = tenantPolicy ?? {};
  const fallbackModel = spec.fallbackModel.filter((model) => models?.includes(model) ?? true);
  return { spec: Object.freeze({ ...spec, fallbackModel }), options };
}

/** The resources that a run must lock: its session, and its folder if it may write there. A checkout is its own. */
export function resourcesToLock(server: ServerPolicy, { meta: { tenant }, request }: QueuedRun): string[] {
  const { repo, dir, sessionId } = request;
  return [
    ...(repo === undefined && mayWrite(server.setup, request) ? [resolve(server.root, dir)] : []),
    ...(sessionId === undefined ? [] : [`session ${JSON.stringify([tenant, sessionId]).replaceAll('/', '%2F')}`]),
  ];
}

function mayWrite(own: Setup, request: AcceptedRequest): boolean {
  const { agent = '', deny, approvals } = request;
  if (namesPrograms(request)) return true;
  if (own.project.agents.get(agent)?.readOnly) return false;
  const policy = capPermissions(own, deny);
  const possible = approvals ? ['allow', 'ask'] : ['allow'];
  return (
    ['edit', 'bash'].some((permission) => possible.includes(policy.best(permission).action)) ||
    Object.values(own.config.mcp ?? {}).some(({ type, enabled }) => type === 'local' && enabled !== false)
  );
}

function namesPrograms({ setup = [], check = [], engine }: AcceptedRequest): boolean {
  return engine !== undefined || [...setup, ...check].length > 0;
}

/** A server with tenants makes this check at its start, but a worker does not know of them. */
function requireSandbox(own: Setup, request: AcceptedRequest): void {
  if (own.environment.isSandboxed) return;
  const allowsBash =
    capPermissions(own, [...request.serverDeny, ...(request.deny ?? [])]).best('bash').action === 'allow';
  if (!allowsBash && !namesPrograms(request)) return;
  const problem = "This worker has no sandbox, so a tenant's commands would see the files of other tenants.";
  throw new Failure('setup_failed', `${problem} Start it without --sandbox off.`);
}

/**
 * The denials for a folder whose git repository reaches outside the tenant's own, as when `--dir` is a repository. Its
 * history and its other files may be another tenant's. It throws for a request that must read the whole repository.
 */
function closeSharedRepository(tenantDir: string, dir: string, request: AcceptedRequest): string[] {
  const top = findRepositoryRoot(dir);
  if (top === undefined) return [];
  const { own, common } = findGitFolders(top);
  const places = [top, own, ...listObjectFolders(join(common, 'objects'))];
  if (places.every((place) => isInside(tenantDir, realPath('/', place)))) return [];
  if (!request.check?.length && !request.requireChange && request.command !== 'review')
    return ['external_directory', 'read:.git'];
  const problem = 'check, requireChange and a review read the whole git repository, which reaches outside your folder.';
  throw refusal(`${problem} Give a repo, or a dir that is a repository of its own.`);
}

/** What a tenant may not approve for itself, since it would reach other tenants' files or the worker's network. */
function listOperatorRules({ environment, config }: Setup): string[] {
  const asksForURLs = parseRules(config.permission).some(
    ({ permission, action }) => permission === 'webfetch' && action === 'ask',
  );
  return [
    'external_directory',
    // A git folder can name another repository, whose objects a later sandbox would show.
    'edit:.git',
    'edit:*/.git',
    ...(environment.isSandboxed ? [] : ['bash']),
    ...(asksForURLs ? [] : ['webfetch']),
  ];
}
