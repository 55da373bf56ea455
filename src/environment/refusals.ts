// Carries the connections that a sandbox refused to the run's events, and to the commands that were running.

export interface NetworkRefusal {
  host: string;
  port: number;
  /** A sentence with the rule that would permit it, or why none can. */
  fix: string;
}

type Listener = (refusal: NetworkRefusal) => void;

/** A command can try any number of hosts, so each listener hears of only this many. */
const MAX_HOSTS = 100;

export class NetworkRefusals {
  readonly #listeners = new Set<Listener>();
  #stopReporting: (() => void) | undefined;

  add(refusal: NetworkRefusal): void {
    for (const listener of this.#listeners) listener(refusal);
  }

  /** Calls the listener once for each host and port that is refused, until the returned function is called. */
  watch(listener: Listener): () => void {
    const seen = new Set<string>();
    const filter: Listener = (refusal) => {
      const target = `${refusal.host}:${refusal.port}`;
      if (seen.has(target) || seen.size >= MAX_HOSTS) return;
      seen.add(target);
      listener(refusal);
    };
    this.#listeners.add(filter);
    return () => void this.#listeners.delete(filter);
  }

  /** As `watch`, in place of the last listener that was given here. An editor's prompts share one environment. */
  reportTo(listener: Listener): void {
    this.#stopReporting?.();
    this.#stopReporting = this.watch(listener);
  }
}

export function describeRefusal({ host, port, fix }: NetworkRefusal): string {
  return `The sandbox refused a connection to ${host}:${port}. ${fix}`;
}
