import { isInside } from '../../../util/paths.ts';

/**
 * Runs work that needs the same resource one at a time, in order of arrival. A resource is a name or a real folder,
 * and a folder overlaps those inside it.
 */
export class ResourceLocks {
  /** For each resource, when its latest holder will be done. */
  readonly #last = new Map<string, Promise<unknown>>();

  /** One promise for each earlier holder that work on these resources would have to wait for. */
  blockers(resources: string[]): Promise<unknown>[] {
    const earlier: Promise<unknown>[] = [];
    for (const resource of resources) {
      for (const [held, done] of this.#last)
        if (isInside(held, resource) || isInside(resource, held)) earlier.push(done);
    }
    return earlier;
  }

  async withLocks<T>(resources: string[], work: () => Promise<T>): Promise<T> {
    const result = Promise.all(this.blockers(resources)).then(work);
    const done = result.catch(() => {});
    for (const resource of resources) this.#last.set(resource, done);
    await done;
    for (const resource of resources) if (this.#last.get(resource) === done) this.#last.delete(resource);
    return result;
  }
}
