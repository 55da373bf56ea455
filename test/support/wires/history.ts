// The checks that real providers make on a conversation before they answer it.
import { type Format, type Message, parse, type Reply } from './wire.ts';

export function historyChecker(format: Format) {
  // Clients may rewrite ids, so a replayed turn is known by its first call. `undefined` stands for an unsigned turn.
  const signatures = new Map<string, Set<string | undefined>>();
  const fingerprint = (name: string, input: unknown) => JSON.stringify([name, input]);

  function remember(reply: Reply): void {
    const [call] = reply.calls;
    if (!call) return;
    const key = fingerprint(call.name, parse(call.json));
    const signature = reply.reasoning.length ? (format.replayed?.(reply) ?? reply.signature) : undefined;
    signatures.set(key, (signatures.get(key) ?? new Set()).add(signature || undefined));
  }

  function objection(messages: Message[]): string | undefined {
    const seen = new Set<string>();
    const open = new Set<string>();
    const unanswered = () => `tool call ${[...open].join(', ')} has no result`;
    for (const { role, calls, results, signature } of messages) {
      if (role !== 'tool' && open.size) return unanswered();
      for (const { id } of results) if (!open.delete(id)) return `tool result ${id} has no call`;
      for (const { id, input } of calls) {
        if (typeof id !== 'string' || !format.legalId.test(id)) return `tool call id ${JSON.stringify(id)} is illegal`;
        if (seen.has(id)) return `tool call id ${id} is repeated`;
        if (!isObject(input)) return `the arguments of ${id} are not a JSON object`;
        seen.add(id);
        open.add(id);
      }
      const sent = calls[0] && signatures.get(fingerprint(calls[0].name, calls[0].input));
      if (sent && !sent.has(undefined) && !sent.has(signature)) {
        return `tool call ${calls[0]?.id} came back without its reasoning or signature`;
      }
    }
    return open.size ? unanswered() : undefined;
  }

  return { remember, objection };
}

const isObject = (value: unknown) => typeof value === 'object' && value !== null && !Array.isArray(value);
