// A request can narrow what the server allows, and never widen it. All of that rule is here.
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { Secrets } from '../../core/secrets.ts';
import { scenarios } from '../../model/scenarios.ts';
import { configuredModels } from '../../options/config/load.ts';
import { parseSpec, type RunSpec } from '../../options/spec.ts';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import type { JobOptions } from '../../runner/job.ts';
import { openStore } from '../../runner/sessions.ts';
import { findAgent, type Setup, setUp } from '../../runner/setup.ts';
import { configFolder, dataFolder, type Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath, shownPath } from '../../util/paths.ts';
import type { Order } from './backend.ts';
import { lowerLimits, refuseHigher } from './limits.ts';
import type { RunRequest } from './request.ts';

export class ServerPolicy {
  /** A real path. */
  readonly root: string;
  readonly env: Env;
  /** A run in the root that asks for nothing. */
  readonly #own: Setup;
  readonly #models: Set<unknown>;

  /** A bad config fails here, before any request is taken. `offered` has more models that a request may name. */
  static async create(spec: RunSpec, offered: string[], env: Env): Promise<ServerPolicy> {
    return new ServerPolicy(await setUp(spec, { env, editsOff: true }, new Secrets()), offered);
  }

  private constructor(own: Setup, offered: string[]) {
    findAgent(own, own.spec.agent);
    this.root = own.dir;
    this.env = own.env;
    this.#own = own;
    this.#models = modelsOf(own, offered);
  }

  /** Checks a request as it arrives. What is stored holds none of our keys, even if the caller pasted one in. */
  accept(request: RunRequest): Order {
    const { spec, secrets } = this.#own;
    refuseHigher(request, spec);
    this.#checkRequestedModel(request.model);
    capped(this.#own, request.deny);
    if (request.sessionId !== undefined && !spec.save) {
      throw refusal('This server stores no sessions (--no-save). Leave sessionId out.');
    }
    const dir = shownPath(this.root, this.#folder(request.dir ?? '.'));
    const limits = lowerLimits(request, spec);
    return secrets.serialize({ ...request, ...limits, dir, serverDeny: [...spec.deny] }).value;
  }

  /** Checks it again as it starts: the disk may have changed, and a worker has flags of its own. */
  job({ serverDeny, deny, ...order }: Order): [RunSpec, JobOptions] {
    const { spec } = this.#own;
    this.#checkRequestedModel(order.model);
    const dir = resolve(this.root, order.dir);
    const confirm = (real: string): void => {
      if (real !== dir) throw refusal(`dir "${order.dir}" became a link after the run was accepted. Submit it again.`);
    };
    confirm(this.#folder(order.dir));
    const denied = [...new Set([...spec.deny, ...serverDeny])];
    const restrict = (setup: Setup): Setup => {
      confirm(realPath(dir, '.'));
      this.#checkSession(order.sessionId, dir);
      return { ...setup, policy: capped({ ...setup, spec }, deny) };
    };
    return [
      parseSpec({ ...spec, ...order, ...lowerLimits(order, spec), dir, deny: denied }, this.env),
      { env: this.env, editsOff: true, rulesRoot: this.root, checkModel: (model) => this.#checkModel(model), restrict },
    ];
  }

  /** What a run must have to itself: its session, and its folder if it may write there. */
  claims({ dir, sessionId, agent = '', deny }: Order): string[] {
    const { project, config } = this.#own;
    const policy = capped(this.#own, deny);
    const mayWrite =
      ['edit', 'bash'].some((permission) => policy.best(permission).action === 'allow') ||
      Object.values(config.mcp ?? {}).some(({ type, enabled }) => type === 'local' && enabled !== false);
    return [
      ...(mayWrite && !project.agents.get(agent)?.readOnly ? [resolve(this.root, dir)] : []),
      ...(sessionId === undefined ? [] : [`session ${sessionId.replaceAll('/', '%2F')}`]),
    ];
  }

  #folder(dir: string): string {
    const real = realPath(this.root, dir);
    const ours = [configFolder(this.env), dataFolder(this.env)].flatMap((own) => (own ? realPath(own, '.') : []));
    const within = isInside(this.root, real) && !ours.some((own) => isInside(own, real));
    if (within && orUndefined(() => statSync(real).isDirectory())) return real;
    // One answer for all, so that a caller learns nothing of what lies outside.
    throw refusal(`dir "${dir}" is no folder that a run may work in. Name one beneath the server's --dir.`);
  }

  #checkSession(id: string | undefined, dir: string): void {
    if (id === undefined) return;
    const store = openStore(this.env);
    const began = store.has(id) ? store.dirOf(id) : dir;
    if (!isInside(this.root, began)) {
      throw refusal(`Session "${id}" belongs to a folder outside the server's --dir. Pick another sessionId.`);
    }
    // The caller has most likely left `dir` out, and expects the session's.
    if (dir === this.root && began !== dir) {
      throw refusal(`Session "${id}" began in ${shownPath(this.root, began)}, not in the root. Give its dir.`);
    }
  }

  #checkRequestedModel(model: string | undefined): void {
    if (model === undefined) return;
    if (isScriptFile(model)) throw refusal('A request cannot name a script file. Leave model out.');
    this.#checkModel(model);
  }

  #checkModel(model: unknown): void {
    if (this.#models.has(model)) return;
    const offered = [...this.#models].filter((name) => !isScriptFile(String(name))).join(', ');
    throw refusal(`This server does not offer ${String(model)}. Use one of ${offered}, or add it with --offer-model.`);
  }
}

/** Whichever agent is chosen, it is held to the server's own as a child is to its parent. */
function capped(setup: Setup, deny: string[] | undefined): Policy {
  const own = findAgent(setup, setup.spec.agent);
  return setup.policy.forAgent({ ...own, deny }).forChild(own);
}

function modelsOf({ spec, env, config, project }: Setup, offered: string[]): Set<unknown> {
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

function refusal(message: string): Failure {
  return new Failure('invalid_input', message);
}
