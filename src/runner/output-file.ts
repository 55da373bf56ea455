// A file that a run writes when it ends. Its place is checked before the run is paid for.
import { accessSync, constants, lstatSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { flagName } from '../options/spec.ts';
import { findUnsafeLink } from '../project/links.ts';
import { Failure } from '../protocol/failure.ts';
import { replaceFile } from '../tools/replace.ts';
import { configFolder, dataFolder, resolveFrom } from '../util/env.ts';
import { describeFileError } from '../util/files.ts';
import { isInside, realPath } from '../util/paths.ts';
import { findRole, listNamedFiles, pinOutputPath, requireFileName, type UsedFile } from './output-paths.ts';
import type { Setup } from './setup.ts';

export interface OutputFile {
  /** The option that names it. */
  option: 'outputResult' | 'sarif' | 'patch';
  /** The folder that its path starts from. By default, the workspace. */
  from?: string;
  /** What messages call its content, such as `the result`. */
  content: string;
  /** Why the file that is now at this real path must not be replaced, as a clause. Undefined if it may be. */
  explainKept: (path: string) => string | undefined;
}

/** Throws `invalid_input` if the file may not be written, and returns a function that writes it. */
export function prepareOutputFile(
  setup: Setup,
  { option, from = setup.dir, content, explainKept }: OutputFile,
): (text: string | Buffer) => void {
  requireFileName(flagName(option), setup.spec[option]!);
  const path = resolve(from, setup.spec[option]!);
  const tryTo = (reason: Failure['reason'], step: () => void): void => {
    try {
      step();
    } catch (error) {
      const fix = `Give ${flagName(option)} another place.`;
      throw new Failure(reason, `Cannot write ${content} to ${path}: ${describeFileError(error)}. ${fix}`);
    }
  };
  const destination = pinOutputPath(path);
  const store = dataFolder(setup.env);
  let earlierInode: number | undefined;
  tryTo('invalid_input', () => {
    const link = findUnsafeLink(setup.dir, path);
    if (link) throw new Error(link);
    const earlier = statSync(path, { throwIfNoEntry: false });
    if (earlier?.isFile() === false) throw new Error('it is not an ordinary file');
    earlierInode = earlier?.ino;
    const real = destination();
    const role = findRole(real, listInputs(setup, option));
    if (role) throw new Error(`it is ${role}`);
    if (store && isInside(realPath('/', join(store, 'sessions')), real)) throw new Error('sessions are stored there');
    const why = explainKept(real);
    if (why) throw new Error(why);
    mkdirSync(dirname(real), { recursive: true });
    accessSync(dirname(real), constants.W_OK);
  });
  return (text) =>
    tryTo('output_failed', () => {
      const real = destination();
      // A link that was made during the run, soft or hard, must not lead the output into another file.
      const found = lstatSync(real, { throwIfNoEntry: false });
      if (found && (found.isFile() ? found.nlink > 1 && found.ino !== earlierInode : !found.isDirectory()))
        rmSync(real);
      replaceFile(real, text, store);
    });
}

/** The files that the run reads or writes, besides the one that `option` names. */
function listInputs({ dir, env, config, project, spec, descriptors }: Setup, option: OutputFile['option']): UsedFile[] {
  const own = configFolder(env);
  const command = project.commands.get(spec.command ?? '');
  const agentModels = [...project.agents.values()].map(({ model }) => model);
  const models = [spec.model, spec.fallbackModel, env.TRUERUN_MODEL, config.model, command?.model, agentModels];
  const scripts = models
    .flat()
    .flatMap((model) => (typeof model === 'string' && /^script\/(.+)/s.exec(model)?.[1]) || []);
  const mentions = command?.template.match(/(?<=@)[^\s`]*[^\s`.,;:!?)]/g);
  return [
    ...listNamedFiles({ ...spec, descriptors, dir, [option]: undefined }, env),
    ...(own ? ['config.json', 'config.jsonc'] : []).map((name): UsedFile => [join(own!, name), 'the config']),
    ...scripts.map((name): UsedFile => [resolve(name), "the model's script"]),
    ...(mentions ?? []).map((name): UsedFile => [resolveFrom(dir, name, env), 'a file that the command attaches']),
    ...project.instructions.map(({ path }): UsedFile => [resolveFrom(dir, path, env), 'a file of instructions']),
  ];
}
