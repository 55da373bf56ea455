import { configuredModels } from '../../options/config/models.ts';
import { Failure } from '../../protocol/failure.ts';
import { resolveModel } from '../../model/resolve.ts';
import type { Conversation } from '../../runner/conversation.ts';
import { namedModel } from '../../runner/preflight.ts';
import { refuseSkipped } from '../../runner/request.ts';
import { findAgent } from '../../runner/setup.ts';
import type { Agent } from '../../project/types.ts';
import type { Setting } from './client.ts';

/** A session's mode, which is its agent, and its model. A choice takes the flag's place, and is stored. */
export class Settings {
  readonly #conversation: Conversation;
  readonly #models: Set<string>;
  readonly #agentFlag: string | undefined;

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
    const { options, config, env, workspace } = conversation.setup;
    const { agent, model } = conversation.session.settings;
    this.#agentFlag = options.agent;
    const names = [
      this.model,
      model,
      env.TRUERUN_MODEL,
      config.model,
      ...(options.fallbackModel ?? []),
      ...configuredModels(config),
    ];
    this.#models = new Set(names.flatMap((name) => name || []));
    refuseSkipped(workspace, 'agent', agent);
    // A resumed session goes on as it was.
    if (agent && agent !== this.agent.name && workspace.agents.has(agent)) options.agent = agent;
    if (model && model !== this.model) options.model = model;
  }

  get agent(): Agent {
    const { setup } = this.#conversation;
    return findAgent(setup, setup.options.agent);
  }

  get model(): string | undefined {
    return namedModel(this.#conversation.setup, this.agent) as string | undefined;
  }

  /** The mode in which a plan is carried out. */
  get builder(): string {
    const usual = findAgent(this.#conversation.setup, undefined);
    return usual.readOnly ? 'build' : usual.name;
  }

  list(): Setting[] {
    const { agent, model } = this;
    const modes = [...this.#conversation.setup.workspace.agents.values()]
      .filter((each) => each.mode !== 'subagent' || each === agent)
      .map(({ name, description }) => ({ value: name, name, description }));
    const mode: Setting = { id: 'mode', name: 'Mode', currentValue: agent.name, options: modes };
    if (!model) return [mode];
    const options = [...this.#models.add(model)].map((value) => ({ value, name: value }));
    return [mode, { id: 'model', name: 'Model', currentValue: model, options }];
  }

  /** A model that is not listed is taken too, if it is one that could be called. */
  async choose(id: string, value: unknown): Promise<void> {
    const { setup } = this.#conversation;
    const { options, config, env } = setup;
    const offered = this.list()
      .find((setting) => setting.id === id)
      ?.options.map((option) => option.value);
    if (typeof value !== 'string' || !offered?.includes(value)) {
      if (id === 'model' && typeof value === 'string') await resolveModel(value, config, env);
      else if (offered) throw new Failure('invalid_input', `The ${id} must be one of ${offered.join(', ')}.`);
      else throw new Failure('invalid_input', `There is no option "${id}". Use mode or model.`);
    }
    // Going back to the usual mode leaves no choice behind, which would outrank a command's own agent.
    const isUsual = value === findAgent(setup, this.#agentFlag).name;
    if (id === 'mode') options.agent = isUsual ? this.#agentFlag : (value as string);
    else options.model = value as string;
    this.store();
  }

  store(): void {
    const { session } = this.#conversation;
    const [stored, agent, model] = [session.settings, this.agent.name, this.model];
    if (stored.agent !== agent || (model && stored.model !== model)) session.append({ type: 'settings', agent, model });
  }
}
