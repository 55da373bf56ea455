// Compiling the bundle is the largest cost of a short run, so each chunk's bytecode is kept beside it.
import { renameSync, writeFileSync } from 'node:fs';

/** Bytecode is good for one build of Node alone. */
export function bytecodePath(chunk: string): string {
  return `${chunk}.${process.version}-${process.arch}.bytecode`;
}

export function saveBytecode(chunk: string, source: string): Buffer {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  const { Script } = process.getBuiltinModule('node:vm');
  const draft = `${bytecodePath(chunk)}.${process.pid}`;
  // This fails early in a folder that we may not write to.
  writeFileSync(draft, '');
  // V8 would otherwise leave each function until its first call.
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename: chunk });
  setFlagsFromString('--lazy');
  const bytecode = script.createCachedData();
  writeFileSync(draft, bytecode);
  renameSync(draft, bytecodePath(chunk));
  return bytecode;
}
