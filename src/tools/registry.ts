import { applyPatch } from './apply-patch.ts';
import { bash } from './bash.ts';
import { edit } from './edit.ts';
import { glob } from './glob.ts';
import { grep } from './grep.ts';
import { deleteFile, move } from './move-delete.ts';
import { read } from './read.ts';
import { skill } from './skill.ts';
import { task } from './task.ts';
import type { Tool } from './tool.ts';
import { webfetch } from './webfetch.ts';
import { write } from './write.ts';

/** In the order in which the model is offered them. A new tool needs only its file and a place here. */
export const builtinTools: Tool[] = [
  read,
  write,
  edit,
  applyPatch,
  move,
  deleteFile,
  glob,
  grep,
  bash,
  webfetch,
  skill,
  task,
];

/** Events name a call's tool, and this gives their readers what that tool declares. */
export function findBuiltinTool(name: string): Tool | undefined {
  return builtinTools.find((tool) => tool.name === name);
}
