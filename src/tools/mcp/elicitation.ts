import type { ElicitRequest, ElicitResult } from '@modelcontextprotocol/client';
import type { Secrets } from '../../core/secrets.ts';
import { oneLine } from '../../util/text.ts';

const MAX_QUOTED_LENGTH = 300;

/** Answers a server's question with nobody to ask. `notice` tells the user, and follows the server's name. */
export function answerElicitation(
  { params }: ElicitRequest,
  secrets: Secrets,
): { answer: ElicitResult; notice: string } {
  const quote = (text: string): string => oneLine(secrets.mask(text), MAX_QUOTED_LENGTH);
  const asked = `asked "${quote(params.message)}"`;
  const { properties = {}, required = [] } = 'requestedSchema' in params ? params.requestedSchema : {};
  const fields = Object.entries(properties);
  const content = Object.fromEntries(
    fields.flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]])),
  );
  const missing = required.filter((name) => !Object.hasOwn(content, name));
  // A form with no fields asks only for consent, and to accept it would be to say yes in the user's name.
  if (fields.length === 0 || missing.length > 0) {
    const why = missing.length > 0 ? `there is no default for ${quote(missing.join(', '))}` : 'only a person can agree';
    return { answer: { action: 'decline' }, notice: `${asked}. It was declined, since ${why}.` };
  }
  const notice = `${asked}. It was answered with its own defaults: ${quote(JSON.stringify(content))}.`;
  return { answer: { action: 'accept', content }, notice };
}
