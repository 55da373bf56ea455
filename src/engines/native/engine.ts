import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Answer, RootEngine } from '../engine.ts';
import { type AgentContext, sessionFacts } from './context.ts';
import { runLoop } from './loop.ts';
import { type OfferedTools, offerTools } from './offered-tools.ts';
import { reportWarnings } from './project-notes.ts';
import { emitToolCatalog } from './server-tools.ts';

/** truerun's own agent. It answers the messages that wait in its context's inbox. */
export class NativeEngine implements RootEngine {
  readonly facts: SessionFacts;
  readonly tools: OfferedTools;
  readonly #context: AgentContext;

  constructor(context: AgentContext) {
    this.facts = sessionFacts(context);
    this.tools = offerTools(context);
    this.#context = context;
  }

  run(scope: Scope<SessionFacts>, note?: string): Promise<Answer> {
    const { project } = this.#context.run;
    for (const key of this.#context.models.flatMap(({ keys }) => keys ?? [])) scope.feed.secrets.add(key);
    emitToolCatalog(scope, this.#context, this.tools);
    reportWarnings(scope, project);
    if (note) this.#context.inbox.note(note);
    return runLoop(scope, this.#context, this.tools);
  }

  followUp(scope: Scope<SessionFacts>, message: string): Promise<Answer> {
    this.#context.inbox.note(message);
    return this.answerMessages(scope);
  }

  answerMessages(scope: Scope<SessionFacts>): Promise<Answer> {
    this.tools.result?.reopen();
    return runLoop(scope, this.#context, this.tools);
  }
}
