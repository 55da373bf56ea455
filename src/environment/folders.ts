// Copies and removes whole folders with the system's own programs, which are many times faster at it than Node.
import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';
import { Failure } from '../protocol/failure.ts';

function runScript(script: string, args: string[], signal?: AbortSignal): Promise<unknown> {
  return promisify(execFile)('/bin/sh', ['-c', script, 'sh', ...args], {
    cwd: '/',
    env: { PATH: '/usr/bin:/bin' },
    signal,
  });
}

/** Keeps links, modes and times. `target` is the name of one folder's copy, or an existing folder to copy into. */
export async function copyFolders(sources: string[], target: string, signal?: AbortSignal): Promise<void> {
  try {
    await runScript('exec cp -a "$@"', [...sources, target], signal);
  } catch (error) {
    signal?.throwIfAborted();
    const { stderr = '', message } = error as ExecFileException;
    const fix = 'If the disk is full, set TMPDIR to a folder with more room.';
    throw new Failure('setup_failed', `Cannot copy ${sources.join(', ')}: ${stderr.split('\n')[0] || message}. ${fix}`);
  }
}

/** Also removes folders that are read-only, as Go makes its cache. What cannot be removed stays. */
export async function removeFolder(path: string): Promise<void> {
  await runScript('rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }', [path]).catch(() => {});
}
