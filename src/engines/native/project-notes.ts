// What the project has to say as a session goes on: its warnings, and the instructions for the files that are touched.
import { resolve } from 'node:path';
import type { Scope } from '../../core/scope.ts';
import { describeUnused } from '../../options/config/unused.ts';
import type { Access } from '../../permissions/access.ts';
import type { Project } from '../../project/types.ts';
import { buildHistory } from '../../session/history.ts';
import type { AgentContext } from './context.ts';

/** Each warning is given once. */
export function reportWarnings(scope: Scope, { warnings, unused }: Project): void {
  for (const warning of [...warnings.splice(0), ...describeUnused(unused.splice(0))]) scope.warn(warning);
}

/** Gives the model the instructions for the files of a call, unless its history still holds them. */
export async function noteInstructions(
  span: Scope,
  { run, session, inbox }: AgentContext,
  access: Access[],
): Promise<void> {
  const paths = access.flatMap(({ permission, patterns }) =>
    permission === 'read' || permission === 'edit' ? patterns : [],
  );
  for (const file of paths) {
    for (const { path, text } of await run.project.findInstructions(resolve(run.environment.dir, file))) {
      const heading = `Instructions from ${path}, for files that you are working on:\n`;
      const told = buildHistory(session.entries).flatMap((message) => (message.role === 'user' ? message.content : []));
      const parts = [...told, ...inbox.messages.flatMap((message) => message.parts)];
      if (!parts.some((part) => part.type === 'text' && part.text.startsWith(heading))) inbox.note(heading + text);
    }
  }
  reportWarnings(span, run.project);
}
