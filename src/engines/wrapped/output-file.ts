// Some agents exit without waiting for a full pipe, and so lose the end of a long answer. Their runtimes do wait for a
// write to a file, so such an agent's stdout is a file, which is read as it grows.
import { type FileHandle, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { newID } from '../../util/ids.ts';
import type { Launch } from './agents/index.ts';

const POLL_MS = 20;
const CHUNK_BYTES = 64 * 1024;

export interface ProgramOutputFile {
  /** As the program sees it. */
  path: string;
  /** What the program writes until it has exited. The file is then removed. */
  follow(exited: Promise<unknown>): Readable;
  remove(): Promise<void>;
}

export async function createOutputFile({
  home,
  homeInside = home,
}: Pick<Launch, 'home' | 'homeInside'>): Promise<ProgramOutputFile> {
  const name = `.${newID('out')}`;
  // It is opened before the program starts, which could otherwise put a link to a file of the host in its place.
  const file = await open(join(home, name), 'wx+', 0o600);
  const remove = async (): Promise<void> => {
    await file.close();
    // Whatever is left goes with the private home.
    await rm(join(home, name)).catch(() => {});
  };
  return {
    path: join(homeInside, name),
    follow: (exited) => Readable.from(readUntil(file, exited)).once('close', () => void remove()),
    remove,
  };
}

async function* readUntil(file: FileHandle, exited: Promise<unknown>): AsyncGenerator<Buffer> {
  let hasExited = false;
  void exited.then(() => (hasExited = true));
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (;;) {
    const isLastRead = hasExited;
    const { bytesRead } = await file.read(buffer);
    if (bytesRead > 0) yield Buffer.from(buffer.subarray(0, bytesRead));
    else if (isLastRead) return;
    else await sleep(POLL_MS);
  }
}
