// Compiling the bundle is the largest cost of a short run, so each chunk's bytecode is cached in a file beside it.
// V8 checks only the source's length and its own version and flags. It crashes on damaged bytecode and runs stale
// bytecode, so each file begins with a checksum of the source and the bytecode together.
import { readFileSync, renameSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { Script } from 'node:vm';
import zlib from 'node:zlib';

const CHECKSUM_BYTES = 4;

interface Chunk {
  filename: string;
  bytes: Buffer;
  source: string;
}

/** Compiles a file, from its cache if that is sound. If it is not, the cache is replaced where we may write. */
export function compileChunk(filename: string): Script {
  const bytes = readFileSync(filename);
  const chunk = { filename, bytes, source: bytes.toString() };
  let script: Script | undefined;
  try {
    const paths = listCachePaths(filename);
    for (const path of paths) {
      const cachedData = readCache(path, chunk);
      if (!cachedData) continue;
      script = new Script(chunk.source, { filename, cachedData });
      if (!script.cachedDataRejected) return script;
    }
    script = writeCache(paths[0], chunk);
  } catch {
    // The cache only saves time, so a read-only folder or a full disk is no reason to stop.
  }
  return script ?? new Script(chunk.source, { filename });
}

/**
 * The cache files that this process may read, of which it writes only the first. V8 refuses bytecode that was made
 * under other flags, so a run with flags has a file of its own, and never writes the one that ordinary runs read.
 */
function listCachePaths(filename: string): [string, ...string[]] {
  // The executable's size tells apart two builds of one version of Node.
  const base = `${filename}.${process.version}-${process.arch}-${statSync(process.execPath).size}`;
  const ordinary = `${base}.bytecode`;
  const { NODE_OPTIONS, NODE_V8_COVERAGE } = process.env;
  if (process.execArgv.length === 0 && !NODE_OPTIONS && !NODE_V8_COVERAGE) return [ordinary];
  return [`${base}-flags-${process.getBuiltinModule('node:v8').cachedDataVersionTag()}.bytecode`, ordinary];
}

/** CRC-32 finds accidents, which is enough: whoever can write the cache can also write the source. */
function computeChecksum(chunk: Chunk, bytecode: Buffer): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(zlib.crc32(bytecode, zlib.crc32(chunk.bytes)));
  return checksum;
}

/** Returns nothing for a file that is missing, unreadable, damaged or made from other source. */
function readCache(path: string, chunk: Chunk): Buffer | undefined {
  try {
    const file = readFileSync(path);
    const bytecode = file.subarray(CHECKSUM_BYTES);
    return computeChecksum(chunk, bytecode).equals(file.subarray(0, CHECKSUM_BYTES)) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

/** Compiles the chunk and saves its bytecode. The file is renamed into place, so no other run reads half of it. */
function writeCache(path: string, chunk: Chunk): Script {
  const draft = `${path}.${process.pid}`;
  // These two come first so that a run which cannot save the bytecode does not pay for making it.
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) rmdirSync(path);
  writeFileSync(draft, '');
  try {
    const script = compileEagerly(chunk);
    const bytecode = script.createCachedData();
    writeFileSync(draft, Buffer.concat([computeChecksum(chunk, bytecode), bytecode]));
    renameSync(draft, path);
    return script;
  } finally {
    rmSync(draft, { force: true });
  }
}

/**
 * V8 normally leaves each function uncompiled until its first call, and so out of the cache. After it has refused a
 * cache, it also remembers such a compilation of this source, and would return that one.
 */
function compileEagerly({ filename, source }: Chunk): Script {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  setFlagsFromString('--no-lazy --no-compilation-cache');
  try {
    return new Script(source, { filename });
  } finally {
    setFlagsFromString('--lazy --compilation-cache');
  }
}
