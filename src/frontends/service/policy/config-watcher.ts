// Notices when the config changes. It polls, because file events are lost on network mounts and when a link to the file
// is swapped, as Kubernetes does.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConfigSource } from '../../../options/config/parse.ts';
import { errorMessage } from '../../../util/errors.ts';

const POLL_MS = 250;

/** The config's sources at one moment. */
export interface ConfigVersion {
  sources: ConfigSource[];
  /** It differs whenever a source does, or a file that one includes. */
  fingerprint: string;
}

export interface WatchOptions {
  current: ConfigVersion;
  read: () => Promise<ConfigVersion>;
  /** It rejects, and changes nothing, if the config is not valid. */
  apply: (version: ConfigVersion) => Promise<void>;
  warn: (message: string) => void;
}

/** Applies each new version, for as long as the process lives. A version that is not valid gets one warning. */
export async function watchConfig({ current, read, apply, warn }: WatchOptions): Promise<never> {
  let [handled, previous] = [current.fingerprint, current.fingerprint];
  for (;;) {
    await sleep(POLL_MS, undefined, { ref: false });
    const reading = read();
    const seen = await reading.then(({ fingerprint }) => fingerprint, errorMessage);
    // A file that is being saved may be empty or missing for a moment, so a change counts once it is seen twice.
    const isSettled = seen === previous;
    previous = seen;
    if (!isSettled || seen === handled) continue;
    handled = seen;
    await reading.then(apply).catch((error: unknown) => {
      warn(`The config has changed but is not valid, so the last good one stays in use. ${errorMessage(error)}`);
    });
  }
}
