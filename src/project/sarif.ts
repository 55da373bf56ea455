// A review's findings as SARIF 2.1.0, with the properties that GitHub's code scanning asks for.
import type { NotReviewed } from '../protocol/events.ts';
import { MIB } from '../util/bytes.ts';
import { orUndefined } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { version } from '../util/version.ts';
import { CATEGORIES, type Finding } from './findings.ts';

const SARIF_VERSION = '2.1.0';
const MAX_LOG_BYTES = 64 * MIB;

const RULES = Object.entries(CATEGORIES).map(([id, description]) => ({
  id,
  shortDescription: { text: description },
  fullDescription: { text: `${description}.` },
  help: { text: 'A model found this while it reviewed the change. Confirm it before you act on it.' },
  ...(id === 'security' && { properties: { tags: ['security'] } }),
}));

/** It has no fingerprints, since GitHub's upload action computes its own from the source. */
export function formatSarif(findings: Finding[], notReviewed: NotReviewed[]): string {
  const results = findings.map(({ path, line, endLine = line, level, category = 'other', message }) => ({
    ruleId: category,
    level,
    message: toMessage(message),
    locations: [toLocation(path, { startLine: line, endLine })],
  }));
  const toolExecutionNotifications = notReviewed.map(({ path, reason }) => ({
    level: 'warning',
    message: toMessage(`${path} changed, but was not reviewed (${reason}).`),
    locations: [toLocation(path)],
    properties: { reason },
  }));
  const run = {
    tool: { driver: { name: 'truerun', version, semanticVersion: version, rules: RULES } },
    invocations: [{ executionSuccessful: true, toolExecutionNotifications }],
    results,
  };
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: SARIF_VERSION, runs: [run] };
  return `${JSON.stringify(log, null, 2)}\n`;
}

/** In SARIF's plain text, `[text](target)` is a link and `{0}` is a placeholder. A model's text must stay text. */
function toMessage(text: string): { text: string } {
  return { text: text.replaceAll('](', '] (').replace(/\{\d+\}/g, '{$&}') };
}

function toLocation(path: string, region?: object): object {
  const uri = path.toWellFormed().split('/').map(encodeURIComponent).join('/');
  return { physicalLocation: { artifactLocation: { uri, uriBaseId: '%SRCROOT%' }, region } };
}

/** Whether the file at this path is a SARIF log. */
export function isSarifFile(path: string): boolean {
  const log = orUndefined(
    () => JSON.parse(readText(path, MAX_LOG_BYTES)) as { version?: unknown; runs?: unknown } | null,
  );
  return log?.version === SARIF_VERSION && Array.isArray(log.runs);
}
