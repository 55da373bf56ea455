import { basename, resolve } from 'node:path';

const INTERPRETERS = /^(node|bun|deno|tsx|python[\d.]*|ruby|php|(ba|z)?sh)$/;
const SCRIPT = /^[^-\s][^:]*\.([cm]?[jt]s|py|rb|php|sh)$/;

/**
 * A local MCP server starts in the workspace, which may be a stranger's checkout. This rewrites its command so that
 * the program comes from the config's folder. Other arguments, such as a folder to serve, still mean the workspace.
 */
export function anchorCommand([written = '', ...args]: string[], folder: string): string[] {
  const program = written.includes('/') ? resolve(folder, written) : written;
  const name = basename(program);
  // Without a prefix, npm prefers the node_modules and the .npmrc of the folder that it starts in.
  if (name === 'npx' || (name === 'npm' && args.some((arg) => arg === 'exec' || arg === 'x'))) {
    return [program, '--prefix', folder, ...args];
  }
  const at = args.findIndex((arg) => !arg.startsWith('-') && arg !== 'run');
  const runsScript = INTERPRETERS.test(name) && SCRIPT.test(args[at] ?? '');
  return [program, ...(runsScript ? args.with(at, resolve(folder, args[at]!)) : args)];
}
