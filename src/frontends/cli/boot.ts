// The command's entry. It loads the bundle's chunks, each of which is one function expression, from cached bytecode.
import { join } from 'node:path';
import { compileChunk, type CompiledChunk, updateCaches } from './bytecode.ts';

type ChunkFunction = (exports: unknown, require: typeof load, filename: string, dirname: string) => void;

const folder = join(__dirname, 'cli');
const loaded = new Map<string, unknown>();
const chunks: CompiledChunk[] = [];

function load(id: string): unknown {
  if (!id.startsWith('./')) return require(id);
  if (!loaded.has(id)) {
    const filename = join(folder, id);
    const chunk = compileChunk(filename);
    chunks.push(chunk);
    loaded.set(id, {});
    (chunk.script.runInThisContext() as ChunkFunction)(loaded.get(id), load, filename, folder);
  }
  return loaded.get(id);
}

load('./main.cjs');
process.on('exit', () => updateCaches(chunks));
