export const MIB = 1024 * 1024;

/** All of a stream's bytes. Past the limit it stops reading, and throws a clause to follow the stream's name. */
export async function readAll(stream: AsyncIterable<Buffer>, maxBytes: number, fix?: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if ((size += chunk.length) > maxBytes) throw tooLarge(maxBytes, fix);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function tooLarge(maxBytes: number, fix = 'make it smaller'): Error {
  return new Error(`it is larger than ${maxBytes / MIB} MiB; ${fix}`);
}
