import { resolveModel } from '../../model/resolve.ts';
import { configuredModels } from '../../options/config/load.ts';
import type { Agent } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Conversation } from '../../runner/conversation.ts';
import { findAgent, findNamedModel, keepStoredAgent } from '../../runner/selection.ts';
import type { Setting } from './client.ts';

/** A session's mode, which is its agent, and its model. A choice takes the flag's place, and is stored. */
export class ModeAndModel {
  readonly #conversation: Conversation;
  readonly #models: Set<string>;

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
    const { setup, selection } = conversation;
    const { spec, config, env } = setup;
    const { agent, model } = conversation.session.settings;
    const names = [
      this.model,
      model,
      env.TRUERUN_MODEL,
      config.model,
      ...spec.fallbackModel,
      ...configuredModels(config),
    ];
    this.#models = new Set(names.flatMap((name) => name || []));
    // A resumed session goes on as it was.
    if (keepStoredAgent(setup, agent) && agent !== this.agent.name) selection.agent = findAgent(setup, agent).name;
    if (model && model !== this.model) selection.model = model;
  }

  get agent(): Agent {
    const { setup, selection } = this.#conversation;
    return findAgent(setup, selection.agent);
  }

  get model(): string | undefined {
    const { setup, selection } = this.#conversation;
    return findNamedModel(setup, selection, this.agent) as string | undefined;
  }

  /** The mode in which a plan is carried out. */
  get buildMode(): string {
    const usual = findAgent(this.#conversation.setup, undefined);
    return usual.readOnly ? 'build' : usual.name;
  }

  list(): Setting[] {
    const { agent, model } = this;
    const modes = [...this.#conversation.setup.project.agents.values()]
      .filter((each) => each.mode !== 'subagent' || each === agent)
      .map(({ name, description }) => ({ value: name, name, description }));
    const mode: Setting = { id: 'mode', name: 'Mode', currentValue: agent.name, options: modes };
    if (!model) return [mode];
    const options = [...this.#models.add(model)].map((value) => ({ value, name: value }));
    return [mode, { id: 'model', name: 'Model', currentValue: model, options }];
  }

  /** A model that is not listed is taken too, if it is one that could be called. */
  async choose(id: string, value: unknown): Promise<void> {
    const { setup, selection } = this.#conversation;
    const { spec, config, env } = setup;
    const offered = this.list()
      .find((setting) => setting.id === id)
      ?.options.map((option) => option.value);
    if (typeof value !== 'string' || !offered?.includes(value)) {
      if (id === 'model' && typeof value === 'string') await resolveModel(value, config, env);
      else if (offered) throw new Failure('invalid_input', `The ${id} must be one of ${offered.join(', ')}.`);
      else throw new Failure('invalid_input', `There is no option "${id}". Use mode or model.`);
    }
    // Going back to the default mode clears the choice, which would otherwise override a command's own agent.
    const isUsual = value === findAgent(setup, spec.agent).name;
    if (id === 'mode') selection.agent = isUsual ? spec.agent : (value as string);
    else selection.model = value as string;
    this.store();
  }

  /** Appends the mode and the model to the session, if they have changed. */
  store(): void {
    const { session } = this.#conversation;
    const [stored, agent, model] = [session.settings, this.agent.name, this.model];
    if (stored.agent !== agent || (model && stored.model !== model)) session.append({ type: 'settings', agent, model });
  }
}
