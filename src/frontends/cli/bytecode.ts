// Compiling the bundle is the largest cost of a short run, so each chunk's bytecode is cached in a file beside it.
// A cache is saved as the process exits. It then holds only the functions that were called, and loads in half the time.
// V8 checks only the source's length and its own version and flags. It crashes on damaged bytecode and runs stale
// bytecode, so each file begins with a checksum of the source and the bytecode together.
import { readFileSync, renameSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { Script } from 'node:vm';
import zlib from 'node:zlib';
import { orUndefined } from '../../util/errors.ts';

const CHECKSUM_BYTES = 4;
/** Saving takes about 10 ms, which a run of this length does not notice. */
const LONG_RUN_SECONDS = 2;

export interface CompiledChunk {
  filename: string;
  script: Script;
  sourceChecksum: number;
  /** The size of the bytecode that it was loaded from, or 0 if it was compiled from source. */
  cachedBytes: number;
}

let suffixes: [string, ...string[]] | undefined;

/** Compiles a file, from its cache if that is sound. */
export function compileChunk(filename: string): CompiledChunk {
  const bytes = readFileSync(filename);
  const source = bytes.toString();
  const sourceChecksum = zlib.crc32(bytes);
  for (const suffix of listCacheSuffixes()) {
    const cachedData = readCache(filename + suffix, sourceChecksum);
    if (!cachedData) continue;
    const script = new Script(source, { filename, cachedData });
    if (!script.cachedDataRejected) return { filename, script, sourceChecksum, cachedBytes: cachedData.length };
  }
  return { filename, script: new Script(source, { filename }), sourceChecksum, cachedBytes: 0 };
}

/**
 * Adds the functions that this process has compiled to the caches. A chunk without a cache shows that the run did
 * something new, in the other chunks too. A short run that loaded nothing new is left to exit at once.
 */
export function updateCaches(chunks: CompiledChunk[]): void {
  if (chunks.every(({ cachedBytes }) => cachedBytes > 0) && process.uptime() < LONG_RUN_SECONDS) return;
  for (const chunk of chunks) {
    try {
      writeCache(chunk);
    } catch {
      // The cache only saves time, so a read-only folder or a full disk is no reason to stop.
    }
  }
}

/** Caches every function of a chunk, for a folder that will be read-only when the command runs. */
export function precompileChunk(filename: string): void {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  // V8 normally leaves each function uncompiled until its first call.
  setFlagsFromString('--no-lazy');
  const chunk = compileChunk(filename);
  setFlagsFromString('--lazy');
  writeCache(chunk);
}

/**
 * The endings of the cache files that this process may read, of which it writes only the first. V8 refuses bytecode that
 * was made under other flags, so a run with flags has a file of its own, and never writes the one that ordinary runs read.
 */
function listCacheSuffixes(): [string, ...string[]] {
  if (suffixes) return suffixes;
  // The executable's size tells apart two builds of one version of Node.
  const build = `.${process.version}-${process.arch}-${orUndefined(() => statSync(process.execPath).size)}`;
  const ordinary = `${build}.bytecode`;
  const { NODE_OPTIONS, NODE_V8_COVERAGE } = process.env;
  const hasFlags = process.execArgv.length > 0 || NODE_OPTIONS || NODE_V8_COVERAGE;
  return (suffixes = hasFlags
    ? [`${build}-flags-${process.getBuiltinModule('node:v8').cachedDataVersionTag()}.bytecode`, ordinary]
    : [ordinary]);
}

/** CRC-32 finds accidents, which is enough: whoever can write the cache can also write the source. */
function computeChecksum(sourceChecksum: number, bytecode: Buffer): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(zlib.crc32(bytecode, sourceChecksum));
  return checksum;
}

/** Returns nothing for a file that is missing, unreadable, damaged or made from other source. */
function readCache(path: string, sourceChecksum: number): Buffer | undefined {
  try {
    const file = readFileSync(path);
    const bytecode = file.subarray(CHECKSUM_BYTES);
    return computeChecksum(sourceChecksum, bytecode).equals(file.subarray(0, CHECKSUM_BYTES)) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

/** Saves a chunk's bytecode if it has grown. The file is renamed into place, so no other run reads half of it. */
function writeCache({ filename, script, sourceChecksum, cachedBytes }: CompiledChunk): void {
  const path = filename + listCacheSuffixes()[0];
  const draft = `${path}.${process.pid}`;
  // These two come first so that a run which cannot save the bytecode does not pay for making it.
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) rmdirSync(path);
  writeFileSync(draft, '');
  try {
    const bytecode = script.createCachedData();
    if (bytecode.length <= cachedBytes) return;
    writeFileSync(draft, Buffer.concat([computeChecksum(sourceChecksum, bytecode), bytecode]));
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}
