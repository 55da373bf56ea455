// `--label KEY=VALUE`. Labels are on a run's first event, so they are read once before the other options are checked.
import type { Labels } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import { orUndefined } from '../util/errors.ts';
import { isObject } from '../util/json.ts';
import { clip } from '../util/text.ts';
import { list, type OptionType } from './option-types.ts';

const MAX_LABELS = 64;
const MAX_KEY_LENGTH = 128;
const MAX_VALUE_LENGTH = 1024;
/** A key becomes part of an attribute's name. */
const KEY = /^[a-z\d][\w./-]*$/i;

/** A list of `KEY=VALUE`. */
export const labelList: OptionType<readonly string[]> = {
  ...list,
  parse(value, name) {
    parseLabels(value, name);
    return list.parse(value, name);
  },
};

/** The labels for a run's first event. A run whose labels are not valid has none, and fails when its options are parsed. */
export function tryReadLabels(label: unknown, labels?: unknown): Labels | undefined {
  const pairs = orUndefined(() => parseLabels(joinLabels(label, labels), 'label'));
  return pairs?.size ? Object.fromEntries(pairs) : undefined;
}

/** Adds the library's `labels` object to its `label` list. */
export function joinLabels(label: unknown = [], labels: unknown = {}): string[] {
  const entries = isObject(labels) ? Object.entries(labels) : undefined;
  if (!entries?.every(([key, value]) => typeof value === 'string' && !key.includes('='))) {
    throw new Failure('invalid_input', 'labels must be an object of strings, with no = in its keys.');
  }
  return [...list.parse(label as string[], 'label'), ...entries.map((entry) => entry.join('='))];
}

function parseLabels(pairs: readonly string[], name: string): Map<string, string> {
  const labels = new Map<string, string>();
  for (const pair of list.parse(pairs, name)) {
    const refuse = (problem: string): Failure =>
      new Failure('invalid_input', `${name} "${clip(pair, 60)}" ${problem}.`);
    const at = pair.indexOf('=');
    if (at < 0) throw refuse('has no value. Write KEY=VALUE');
    const [key, value] = [pair.slice(0, at), pair.slice(at + 1)];
    if (!KEY.test(key) || key.length > MAX_KEY_LENGTH) {
      throw refuse(
        `needs a key of 1 to ${MAX_KEY_LENGTH} letters, digits and _ . / -, starting with a letter or digit`,
      );
    }
    if (value.length > MAX_VALUE_LENGTH) throw refuse(`has a value of over ${MAX_VALUE_LENGTH} characters. Shorten it`);
    if ((labels.get(key) ?? value) !== value) throw refuse(`gives ${key} a second value. Leave one out`);
    if (labels.set(key, value).size > MAX_LABELS)
      throw refuse(`is one too many: a run has at most ${MAX_LABELS} labels`);
  }
  return labels;
}
