// What a model has seen of a file. A session stores it, so that no later run overwrites content that the model never saw.

/** What the model has seen of a file. */
export interface FileView {
  /** Relative inside the workspace, so that it also holds in a fresh checkout. */
  path: string;
  /** Of the whole content, without a BOM. */
  hash: string;
  /** The bytes that were shown, counted after a BOM. It is left out when all were. */
  range?: [start: number, end: number] | undefined;
}

/**
 * A 64-bit hash that notices an edit. It is not from `node:crypto`, which would slow the start of every run that reads a
 * file. The length of each chunk but the last must be a multiple of four.
 */
export function hashContent(chunks: Iterable<Buffer>): string {
  let [low, high, size] = [1, 2, 0];
  for (const chunk of chunks) {
    const words = new DataView(chunk.buffer, chunk.byteOffset, chunk.length);
    for (let at = 0; at < chunk.length; at += 4) {
      const word = at + 4 <= chunk.length ? words.getInt32(at, true) : chunk.readUIntLE(at, chunk.length - at);
      low = Math.imul(low ^ word, 0x9e3779b1);
      low ^= low >>> 15;
      high = Math.imul(high + low, 0x85ebca6b);
      high ^= high >>> 13;
    }
    size += chunk.length;
  }
  return [size, low >>> 0, high >>> 0].map((part) => part.toString(36)).join('-');
}

/** Whether these views together showed every byte of a content of this size. */
export function coversAll(views: FileView[], size: number): boolean {
  const ranges = views.map(({ range }): [number, number] => range ?? [0, size]).toSorted((a, b) => a[0] - b[0]);
  return ranges.reduce((covered, [start, end]) => (start <= covered ? Math.max(covered, end) : covered), 0) >= size;
}
