import { userInfo } from 'node:os';
import { expect, test } from 'vitest';
import { configFolder, dataFolder } from '../../src/util/env.ts';

test('XDG comes first, then HOME, then the account', () => {
  const env = { XDG_CONFIG_HOME: '/c', XDG_DATA_HOME: '/d', HOME: '/h' };
  expect([configFolder(env), dataFolder(env)]).toEqual(['/c/truerun', '/d/truerun']);
  expect(dataFolder({ HOME: '/h' })).toBe('/h/.local/share/truerun');
  expect(configFolder({})).toBe(`${userInfo().homedir}/.config/truerun`);
});

test('an empty or relative folder is passed over', () => {
  expect(configFolder({ XDG_CONFIG_HOME: '.config', HOME: '/h' })).toBe('/h/.config/truerun');
  expect(configFolder({ XDG_CONFIG_HOME: '', HOME: '.' })).toBe(configFolder({}));
});
