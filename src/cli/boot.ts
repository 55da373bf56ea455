// The command's entry. It loads the bundle's chunks, which are bare functions, with their bytecode.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { bytecodePath, saveBytecode } from './bytecode.ts';

type Chunk = (exports: unknown, require: typeof load, filename: string, dirname: string) => void;

const folder = join(__dirname, 'cli');
const loaded = new Map<string, unknown>();

/** The build leaves bytecode for the Node that ran it. Another Node makes its own on first use, if it may. */
function bytecodeOf(chunk: string, source: string): Buffer | undefined {
  try {
    if (existsSync(bytecodePath(chunk))) return readFileSync(bytecodePath(chunk));
    // What is compiled under other V8 flags would be refused by every ordinary run.
    return process.execArgv.length === 0 ? saveBytecode(chunk, source) : undefined;
  } catch {
    return undefined;
  }
}

function load(id: string): unknown {
  if (!id.startsWith('./')) return require(id);
  if (!loaded.has(id)) {
    const filename = join(folder, id);
    const source = readFileSync(filename, 'utf8');
    const chunk = new Script(source, {
      filename,
      cachedData: bytecodeOf(filename, source),
    }).runInThisContext() as Chunk;
    loaded.set(id, {});
    chunk(loaded.get(id), load, filename, folder);
  }
  return loaded.get(id);
}

load('./main.cjs');
