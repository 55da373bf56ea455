const NUMBER = /^(\d+(?:\.\d+)?) ?(ms|s)?$/;
/** Gemini gives its delay in the body, and OpenAI in the message of an error event. */
const IN_BODY = /(?:"retryDelay": ?"|try again in )([\d.]+m?s)\b/;
/** No server means a wait of thirty years: this is a Unix time. */
const EPOCH_SECONDS = 1e9;

/** How many milliseconds a server asks us to wait before the next try. */
export function waitAskedBy(headers: Record<string, string>, body: string): number | undefined {
  const exact = headers['retry-after-ms'] ?? headers['x-ms-retry-after-ms'] ?? '';
  if (NUMBER.test(exact)) return Number.parseFloat(exact);

  const asked = headers['retry-after'] ?? IN_BODY.exec(body)?.[1] ?? '';
  const [, number, unit] = NUMBER.exec(asked) ?? [];
  if (Number(number) < EPOCH_SECONDS) return Number(number) * (unit === 'ms' ? 1 : 1000);

  // A moment is measured by the server's own clock, since ours may be off.
  const until = number ? Number(number) * 1000 : Date.parse(asked);
  const wait = until - (Date.parse(headers.date ?? '') || Date.now());
  return wait > 0 ? wait : undefined;
}
