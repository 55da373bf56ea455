// Checks a request against what the server and its caller allow. A request can narrow that, and never widen it.
import { tmpdir } from 'node:os';
import { isWellFormedRef } from '../../../environment/repository-mirror.ts';
import { joinLabels, labelList } from '../../../options/labels.ts';
import { OPTION_LIST, parseOption, parseSpec, type RunSpec } from '../../../options/spec.ts';
import { checkCombination } from '../../../runner/job.ts';
import { bash } from '../../../tools/bash.ts';
import { errorMessage } from '../../../util/errors.ts';
import { shownPath } from '../../../util/paths.ts';
import { oneLine } from '../../../util/text.ts';
import { matchCallback, matchRepo } from '../policy/allowlists.ts';
import type { Caller } from '../policy/callers.ts';
import { findRootProblem } from '../policy/root-folder.ts';
import { capPermissions, refusal, type ServerPolicy } from '../policy/server-policy.ts';
import { checkArgument, takesMessageAsArgument } from './engine-message.ts';
import { DEFAULT_MAX_COST, lowerLimits, refuseHigherLimits } from './limits.ts';
import type { AcceptedRequest, RunRequest } from './request.ts';

const MAX_COMMAND_SHOWN = 200;

/** The fields that mean nothing to a wrapped program. It does get the message, and the run keeps its title. */
const NOT_FOR_ENGINES = [
  ...OPTION_LIST.flatMap(([name, { only }]) => (only === 'run' && name !== 'message' && name !== 'title' ? name : [])),
  'approvals',
] as (keyof RunRequest)[];

/** Throws `invalid_input` for a request that is refused. What it returns holds none of our keys, even a pasted one. */
export async function acceptRequest(
  policy: ServerPolicy,
  caller: Caller,
  request: RunRequest,
): Promise<AcceptedRequest> {
  const { spec, secrets } = policy.setup;
  const limits = chooseLimits(spec, caller, request);
  checkFields(policy, request);
  checkEngine(policy, caller, request);
  const model = chooseModel(policy, caller, request);
  const repo = findRepo(policy, caller, request);
  const dir = repo === undefined ? findFolder(policy, caller, request) : policy.root;
  const callback = findCallback(caller, request);
  await checkCommands(policy, caller, request, dir);
  if (request.outputSchema !== undefined) {
    await (await import('../../../engines/native/output-schema.ts')).compileSchema(request.outputSchema);
  }

  const { message: _, ...asked } = request;
  const tenantDir = caller.tenant && caller.dir && shownPath(policy.root, caller.dir);
  const isNarrowed = caller.tenant !== undefined || repo !== undefined;
  return secrets.serialize({
    ...request,
    ...limits,
    model,
    repo,
    callback,
    dir: shownPath(policy.root, dir),
    rootHasFiles: findRootProblem(policy.root) === undefined,
    serverDeny: [...spec.deny, ...listTenantDenials(policy, caller)],
    tenantPolicy: isNarrowed ? { dir: tenantDir, models: caller.models, repos: caller.repos } : undefined,
    asked,
  }).value;
}

/** The request as its caller sent it. For a run that 1.0 stored, it has the limits and the folder that were applied. */
export function restoreRequest(accepted: AcceptedRequest): RunRequest {
  const { asked, serverDeny: _, ...fields } = accepted;
  return asked ? { message: fields.message, ...asked } : fields;
}

function chooseLimits(server: RunSpec, { limits = {} }: Caller, request: RunRequest): Partial<RunRequest> {
  const most = parseSpec({ ...server, ...lowerLimits(limits, server) }, {});
  const priced = { ...most, maxCost: Math.min(most.maxCost ?? Infinity, server.maxCost ?? DEFAULT_MAX_COST) };
  refuseHigherLimits(request, priced);
  // The default is not made the run's own limit, which would refuse every model that has no price.
  return lowerLimits(request, most.maxCost === undefined ? most : priced);
}

/** The checks that need no caller. They are made now, so that a mistake costs no place in the queue. */
function checkFields({ setup }: ServerPolicy, request: RunRequest): void {
  const { labels, deny, sessionId } = request;
  checkCombination(parseSpec({ ...setup.spec, ...request }, {}), String);
  labelList.parse(joinLabels([], labels), 'labels');
  try {
    capPermissions(setup, deny);
  } catch (error) {
    throw refusal(errorMessage(error).replace(/^--deny /, 'deny '));
  }
  if (sessionId !== undefined && !setup.spec.save) {
    throw refusal('This server stores no sessions (--no-save). Leave sessionId out.');
  }
}

function checkEngine(policy: ServerPolicy, caller: Caller, request: RunRequest): void {
  const { engine } = request;
  if (engine === undefined) return;
  const engines = policy.listEngines(caller);
  if (!engines.includes(engine)) {
    const fix = engines.length > 0 ? `Use one of ${engines.join(', ')}` : 'Leave engine out';
    throw refusal(`This server offers you no engine "${engine}". ${fix}.`);
  }
  const unusable = NOT_FOR_ENGINES.find((name) => (request[name] ?? false) !== false);
  if (unusable) throw refusal(`${unusable} applies only to truerun's own agent. Leave it out, or leave engine out.`);
  if (takesMessageAsArgument(policy.setup.config.engines![engine]!.command)) checkArgument(request.message ?? '');
}

function chooseModel(policy: ServerPolicy, { models }: Caller, { model, engine }: RunRequest): string | undefined {
  if (models && model !== undefined && !models.includes(model)) {
    throw refusal(`This server does not offer you ${model}. Use one of ${models.join(', ')}.`);
  }
  policy.checkRequestedModel(model);
  const lacksDefault = models && engine === undefined && !models.includes(policy.defaultModel ?? '');
  return model ?? (lacksDefault ? models[0] : undefined);
}

function findRepo({ root }: ServerPolicy, caller: Caller, { repo, ref, dir }: RunRequest): string | undefined {
  if (repo === undefined) {
    if (ref !== undefined) throw refusal('ref needs a repo. Give one, or leave ref out.');
    return undefined;
  }
  if (dir !== undefined) throw refusal('A run works in a repo or in a dir. Leave one of them out.');
  if (ref !== undefined && (!isWellFormedRef(ref) || /\p{Cc}/u.test(ref)))
    throw refusal('ref must be the name of a branch, a tag or a commit.');
  return matchRepo(repo, caller.repos, root) ?? refuseUnlisted('repo', caller, caller.repos);
}

function findCallback(caller: Caller, { callback }: RunRequest): string | undefined {
  if (callback === undefined) return undefined;
  return matchCallback(callback, caller.callbacks) ?? refuseUnlisted('callback', caller, caller.callbacks);
}

/** The value is not repeated, since it may hold a password. */
function refuseUnlisted(field: 'repo' | 'callback', { tenant, name }: Caller, list: string[]): never {
  const key = `${tenant === undefined ? '' : 'tenants.'}${name}.${field}s`;
  const known =
    list.length > 0 ? `Give a plain ASCII address, with no password, that matches ${list.join(' or ')}. ` : '';
  throw refusal(`${field} is not one that you may use. ${known}The operator can add more to ${key} in config.`);
}

function findFolder(policy: ServerPolicy, caller: Caller, { dir = '.' }: RunRequest): string {
  if (caller.dir === undefined) throw refusal('You have no folder on this server. Give a repo, and leave dir out.');
  return policy.resolveFolder(dir, caller.dir);
}

/** A request's own `deny` holds its agent, and not the commands that the same request gives. */
export async function checkCommands(
  { setup }: ServerPolicy,
  caller: Pick<Caller, 'deny'>,
  request: RunRequest,
  dir: string,
): Promise<void> {
  const { isSandboxed } = setup.environment;
  for (const field of ['setup', 'check'] as const) {
    for (const command of parseOption(field, request[field] ?? [])) {
      const access = await bash.access({ command }, dir, isSandboxed);
      // In a sandbox these commands may always write in the workspace, and nowhere else.
      const judged = isSandboxed ? access.filter(({ permission }) => permission === 'bash') : access;
      const { action, fix } = capPermissions(setup, caller.deny).decide(judged);
      if (action === 'allow') continue;
      throw refusal(`${field} has a command that you may not run: ${oneLine(command, MAX_COMMAND_SHOWN)}. ${fix}`);
    }
  }
}

/** A tenant's own denials. It also loses `external_directory` if the server's rules open the folders of others. */
function listTenantDenials({ setup, root, callers }: ServerPolicy, { tenant, deny = [] }: Caller): string[] {
  if (tenant === undefined) return [];
  const rules = capPermissions(setup, deny);
  if (rules.best('external_directory').action !== 'allow') return deny;
  const isOpen = (path: string): boolean =>
    rules.decide([{ permission: 'external_directory', patterns: [path] }]).action === 'allow';
  const others = [root, tmpdir(), ...callers.tenants.flatMap(({ dir }) => dir ?? [])];
  return others.some(isOpen) ? [...deny, 'external_directory'] : deny;
}
