// A request can narrow what the server allows, and never widen it. This file enforces that rule.
import { statSync } from 'node:fs';
import { Secrets } from '../../core/secrets.ts';
import { scenarios } from '../../model/providers/script/scenarios.ts';
import { configuredModels } from '../../options/config/load.ts';
import { duration } from '../../options/option-types.ts';
import { OPTION_LIST, OPTIONS, parseSpec, type RunSpec } from '../../options/spec.ts';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import { findAgent, type Setup, setUp } from '../../runner/setup.ts';
import { configFolder, dataFolder, type Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath, shownPath } from '../../util/paths.ts';
import type { AcceptedRequest } from './queue/backend.ts';
import type { RequestLimits, RunRequest } from './request.ts';

/** The folders, models, permissions and limits that a server allows its requests. */
export class ServerPolicy {
  /** A real path. */
  readonly root: string;
  readonly env: Env;
  /** The set-up of a run that has only the server's own flags. */
  readonly setup: Setup;
  readonly #models: Set<unknown>;

  /** A bad config fails here, before any request is taken. `offered` has more models that a request may name. */
  static async create(spec: RunSpec, offered: string[], env: Env): Promise<ServerPolicy> {
    return new ServerPolicy(await setUp(spec, { env, editsOff: true }, new Secrets()), offered);
  }

  private constructor(own: Setup, offered: string[]) {
    findAgent(own, own.spec.agent);
    this.root = own.dir;
    this.env = own.env;
    this.setup = own;
    this.#models = listOfferedModels(own, offered);
  }

  /** Checks a request as it arrives. What is stored holds none of our keys, even if the caller pasted one in. */
  accept(request: RunRequest): AcceptedRequest {
    const { spec, secrets } = this.setup;
    refuseHigherLimits(request, spec);
    this.checkRequestedModel(request.model);
    capPermissions(this.setup, request.deny);
    if (request.sessionId !== undefined && !spec.save) {
      throw refusal('This server stores no sessions (--no-save). Leave sessionId out.');
    }
    const dir = shownPath(this.root, this.resolveFolder(request.dir ?? '.'));
    const limits = lowerLimits(request, spec);
    return secrets.serialize({ ...request, ...limits, dir, serverDeny: [...spec.deny] }).value;
  }

  resolveFolder(dir: string): string {
    const real = realPath(this.root, dir);
    const ours = [configFolder(this.env), dataFolder(this.env)].flatMap((own) => (own ? realPath(own, '.') : []));
    const within = isInside(this.root, real) && !ours.some((own) => isInside(own, real));
    if (within && orUndefined(() => statSync(real).isDirectory())) return real;
    // Every case gets the same message, so that a caller learns nothing about what is outside the root.
    throw refusal(`dir "${dir}" is no folder that a run may work in. Name one beneath the server's --dir.`);
  }

  checkRequestedModel(model: string | undefined): void {
    if (model === undefined) return;
    if (isScriptFile(model)) throw refusal('A request cannot name a script file. Leave model out.');
    this.checkModel(model);
  }

  checkModel(model: unknown): void {
    if (this.#models.has(model)) return;
    const offered = [...this.#models].filter((name) => !isScriptFile(String(name))).join(', ');
    throw refusal(`This server does not offer ${String(model)}. Use one of ${offered}, or add it with --offer-model.`);
  }
}

/** The permissions of a request. Whichever agent it chooses gets no more than the server's own agent has. */
export function capPermissions(setup: Setup, deny: string[] | undefined): Policy {
  const own = findAgent(setup, setup.spec.agent);
  return setup.policy.forAgent({ ...own, deny }).forChild(own);
}

/** The models that a request may name. */
function listOfferedModels({ spec, env, config, project }: Setup, offered: string[]): Set<unknown> {
  const usual = spec.model ?? (env.TRUERUN_MODEL || config.model);
  const definitions = [
    ...[...project.agents.values()].filter(({ trusted }) => trusted),
    ...[...project.commands.values()].filter(({ trusted }) => trusted),
  ];
  // A server with no real model is there to be tried out.
  const isTrial = typeof usual !== 'string' || usual.startsWith('script/');
  const scripts = isTrial ? Object.keys(scenarios).map((name) => `script/${name}`) : [];
  const named = [usual, config.model, ...spec.fallbackModel, ...definitions.map(({ model }) => model)];
  return new Set([...named.filter(Boolean), ...offered, ...configuredModels(config), ...scripts]);
}

function isScriptFile(model: string): boolean {
  return model.startsWith('script/') && !Object.hasOwn(scenarios, model.slice('script/'.length));
}

export function refusal(message: string): Failure {
  return new Failure('invalid_input', message);
}

type LimitName = keyof RequestLimits;

const LIMIT_NAMES = OPTION_LIST.flatMap(([name, { http }]) => (http === 'limit' ? (name as LimitName) : []));

/** Everywhere but in `maxRetries`, 0 turns a limit off, and so asks for the most. */
function effectiveLimit(spec: RunSpec, name: LimitName): number {
  return spec[name] || (name === 'maxRetries' ? 0 : Infinity);
}

/** Throws if the request asks for a looser limit than the server has. */
export function refuseHigherLimits(asked: RequestLimits, server: RunSpec): void {
  const requested = parseSpec({ ...server, ...asked }, {});
  const name = LIMIT_NAMES.find((limit) => effectiveLimit(requested, limit) > effectiveLimit(server, limit));
  if (!name) return;
  const most = `${effectiveLimit(server, name)}${OPTIONS[name].type === duration ? 'ms' : ''}`;
  throw new Failure('invalid_input', `${name} is ${asked[name]}, which is looser than this server's ${most}.`);
}

/** The lower of each limit. One that both leave off is left out. */
export function lowerLimits(asked: RequestLimits, server: RunSpec): RequestLimits {
  const requested = parseSpec({ ...server, ...asked }, {});
  const lower = LIMIT_NAMES.map((name) => [
    name,
    Math.min(effectiveLimit(server, name), effectiveLimit(requested, name)),
  ]);
  return Object.fromEntries(lower.filter(([, size]) => size !== Infinity)) as RequestLimits;
}
