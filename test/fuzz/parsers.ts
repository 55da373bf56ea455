// The parsers of text that we wrote, each with the pieces that its format is made of.
import { excerptOutput } from '../../src/checks/excerpt.ts';
import { joinAttributes, joinIgnoreRules } from '../../src/checks/frozen-rules.ts';
import { CheckCommands } from '../../src/checks/protected-commands.ts';
import { findChangedSettings, readSettings } from '../../src/checks/protected-settings.ts';
import { Secrets } from '../../src/core/secrets.ts';
import { hasTextCall } from '../../src/engines/native/text-calls.ts';
import { removeCredentials } from '../../src/environment/sandbox/settings-files.ts';
import { parseRetryDelay } from '../../src/model/errors.ts';
import { dialects } from '../../src/model/providers/index.ts';
import { splitObjects } from '../../src/model/response.ts';
import { EndDetector, SseRepair } from '../../src/model/transport.ts';
import { parseJsonc } from '../../src/options/config/jsonc.ts';
import { parseGrant, parseRestriction } from '../../src/permissions/claude-rules.ts';
import { RuleLayer } from '../../src/permissions/layer.ts';
import { matchesInLine } from '../../src/permissions/patterns.ts';
import { parseRuleFlag } from '../../src/permissions/rules.ts';
import { findShellAccess } from '../../src/permissions/shell.ts';
import { splitToolList } from '../../src/permissions/tool-limits.ts';
import { hasShellSpans, splitArguments } from '../../src/project/command.ts';
import { parseFrontMatter, splitFrontMatter } from '../../src/project/front-matter.ts';
import { listImports } from '../../src/project/imports.ts';
import { numberDiff } from '../../src/project/numbered-diff.ts';
import { parseRuleFile } from '../../src/project/rule-file.ts';
import { countArgumentsFromOne, parseTemplate } from '../../src/project/template.ts';
import { parseTranscript } from '../../src/session/format.ts';
import { explainMismatch } from '../../src/tools/mismatch.ts';
import { renderNotebook } from '../../src/tools/notebook.ts';
import { applyHunks } from '../../src/tools/patch/hunks.ts';
import { parsePatch } from '../../src/tools/patch/parse.ts';
import { verify } from '../../src/trace/verify.ts';
import { printable } from '../../src/util/text.ts';
import { sourceOf } from '../trace/streams.ts';

export interface Parser {
  tokens: string[];
  parse(text: string): unknown;
  /** It refuses with a plain Error, to which its caller adds the file's name. Others throw only a Failure. */
  throwsErrors?: true;
}

const COMMON = [' ', '\n', '\r', '\t', 'a', '1', '"', "'", '\\', '.', '-', 'é', '\u2028'];
/** The pieces are separated by spaces, and `␣` stands for a space inside one. */
const pieces = (list: string) => [...COMMON, ...list.split(' ').map((piece) => piece.replaceAll('␣', ' '))];

const SHELL = pieces(
  '$ ( ) { } [ ] $( ${ $(( )) ` < > <<E\n \nE\n | & ; # = * ~ / a= cd␣ sh␣-c␣ eval␣ sudo␣ env␣ -c if␣ then␣ fi for␣ in␣ case␣ npm␣ run␣ make␣ node␣',
);
const PATTERN = pieces('* ** / { } , [ ] ? ! ~ : $ | ; ( ) .. ^ > https:// domain: {a,b}');
const MARKDOWN = pieces(
  '---\n description:␣ tools: tools:␣ name:␣ paths:␣ : , * { } [ ] &a␣ *a ! | > # ``` ~~~ ` @ <example> </example>',
);
const SETTINGS = pieces(
  '[ ] = # ; / : @ ? [core] [http] [remote␣"a"] https:// :// token url < > <a> </a> <!-- --> <servers> <![CDATA[ ]]>',
);
const JSON_TEXT = pieces('{ } [ ] : , "a" "a": "type": null // /* */ \0');
const PATCH = pieces(
  '***␣Update␣File:␣a\n ***␣Add␣File:␣b\n ***␣Delete␣File:␣ ***␣Move␣to:␣ ***␣End␣of␣File\n @@ @@␣a\n @@\n + , ␣a\n -a\n +b\n',
);

// No such folder exists, so the parsers that look at files find none.
const base = { dir: '/no-such-folder/work', home: '/no-such-folder/home' };

function readCommands(check: string, files: Record<string, string> = {}) {
  const existing = new Set(Object.keys(files));
  return new CheckCommands([check], { ...base, existing, packages: new Set(), readText: (path) => files[path] });
}

const mixedFile = (name: string) => (text: string) => {
  const settings = readSettings(name, text, readCommands('pytest'));
  return findChangedSettings(settings, settings);
};

const rule = (permission: string): Parser => ({
  tokens: PATTERN,
  parse: (text) =>
    new RuleLayer([parseRuleFlag('deny', `${permission}:${text}`)], base).judge(permission, (each) =>
      each.matches(text),
    ),
});

const claudeRule = (tool: string): Parser => ({
  tokens: PATTERN,
  parse: (text) => [
    parseGrant(`${tool}(${text})`),
    parseRestriction(`${tool}(${text})`, 'deny', { ...base, anchor: '' }),
  ],
  throwsErrors: true,
});

const wrapPatch = (text: string) => `*** Begin Patch\n*** Update File: a\n${text}\n*** End Patch`;
const tools = [{ name: 'write', parameters: { properties: { path: {} } } }];

export const parsers = {
  'a shell line': { tokens: SHELL, parse: (text) => findShellAccess(text, base.dir) },
  'a shell line under a whole-line rule': { tokens: SHELL, parse: (text) => matchesInLine('curl * | sh', text) },
  "a check's script": { tokens: SHELL, parse: (text) => readCommands('sh test.sh', { 'test.sh': text }) },
  'a Makefile': {
    tokens: pieces('a: b: a=$(a)$(a) b= += := $(a) $(b) $( ) : ; = # include␣ \n\t \\\n % $$'),
    parse: (text) => readCommands('make', { Makefile: text }),
  },
  'a setup.cfg': { tokens: pieces('[ ] [pytest]\n = : # ; pytest11='), parse: mixedFile('setup.cfg') },
  'a build.gradle': {
    tokens: pieces('{ } ; /* */ // test test␣{\n include␣ version = dependencies'),
    parse: mixedFile('build.gradle'),
    throwsErrors: true,
  },
  'ignore rules and attributes': {
    tokens: pieces('* ** / ! # [ ] ? [attr]'),
    parse: (text) => [
      joinIgnoreRules([{ path: 'a/b', content: text }]),
      joinAttributes([{ path: 'a/b', content: text }], ''),
    ],
  },
  "a check's output": {
    tokens: pieces('FAIL error Error: ✗ not␣ok \x1b[ \x1b] m ; \b : ## 0 failed'),
    parse: (text) => printable(excerptOutput(text)),
  },
  'a rule on paths': rule('read'),
  'a rule on commands': rule('bash'),
  'a rule on URLs': rule('webfetch'),
  'a rule on hosts': rule('net'),
  "Claude Code's rule on paths": claudeRule('Read'),
  "Claude Code's rule on commands": claudeRule('Bash'),
  'a list of tools': { tokens: pieces('( ) , Bash * :'), parse: splitToolList },
  'front matter': {
    tokens: MARKDOWN,
    parse: (text) => parseFrontMatter(splitFrontMatter(`---\n${text}\n---\n`).yaml),
    throwsErrors: true,
  },
  'the body of a definition': { tokens: MARKDOWN, parse: (text) => splitFrontMatter(text), throwsErrors: true },
  'a rule file': {
    tokens: MARKDOWN,
    parse: (text) => parseRuleFile(`---\npaths: ${text}\n---\n`, base.dir),
    throwsErrors: true,
  },
  'the imports of instructions': { tokens: MARKDOWN, parse: listImports },
  "a command's template": {
    tokens: pieces('$ $1 $0 $ARGUMENTS [ ] { } awk␣ -F = ``` ```!\n !` ` k / @'),
    parse: (template) => [
      parseTemplate(countArgumentsFromOne(template), 2),
      hasShellSpans({ template, name: '', description: '', trusted: true }),
    ],
  },
  "a command's arguments": { tokens: pieces('␣" ␣\''), parse: splitArguments },
  'a patch': { tokens: PATCH, parse: (text) => parsePatch(wrapPatch(text)) },
  "a patch's hunks": {
    tokens: PATCH,
    parse(text) {
      const [file] = parsePatch(wrapPatch(`${text}\n+b`));
      return file?.action === 'update' && applyHunks('a\n'.repeat(text.length), file.hunks, new Secrets());
    },
  },
  'an edit that does not fit': {
    tokens: pieces('{ } a\n 1:␣ \r\n'),
    parse: (text) => explainMismatch(text, `${text.slice(text.length / 2)}b`, new Secrets()),
  },
  'a diff': {
    tokens: pieces('diff␣--git␣ a/ b/ rename␣to␣ @@␣-1␣+1,2␣@@ + \\303 \\u'),
    parse: (text) => numberDiff(`diff --git a/a b/a\n${text}\n`),
  },
  'a notebook': {
    tokens: pieces(';base64, \x1b[ \x1b] ; m'),
    parse: (text) => renderNotebook(Buffer.from(JSON.stringify({ cells: [{ source: text, outputs: [{ text }] }] }))),
  },
  'a git config': { tokens: SETTINGS, parse: (text) => removeCredentials(`[core]\n${text}`, 'git') },
  'a registry setting': { tokens: SETTINGS, parse: (text) => removeCredentials(text, 'lines') },
  "Maven's settings": { tokens: SETTINGS, parse: (text) => removeCredentials(text, 'xml') },
  'a config file': { tokens: JSON_TEXT, parse: (text) => parseJsonc({ name: 'config.json', text }) },
  'a session file': { tokens: JSON_TEXT, parse: (text) => parseTranscript(Buffer.from(text), 'session') },
  'a saved stream': { tokens: JSON_TEXT, parse: (text) => verify(sourceOf(text)) },
  "a tool call's arguments": { tokens: JSON_TEXT, parse: splitObjects },
  'server-sent events': {
    tokens: [...JSON_TEXT, 'data:', 'event: ', '\n\n', '"usage":', '"finish_reason":', '"choices":', '"message_start"'],
    parse(text) {
      const [repair, end] = [new SseRepair(dialects), new EndDetector(dialects)];
      end.push(Buffer.from(text));
      return [repair.push(Buffer.from(`${text}\n`)), repair.strayError];
    },
  },
  "a provider's hint to wait": {
    tokens: pieces('try␣again␣in␣ retry "retryDelay": s ms m'),
    parse: (text) => parseRetryDelay({}, text),
  },
  'an answer that may hold a call': {
    tokens: pieces(
      '< > </a> <invoke␣name="a"> <tool_call> <write> <|a|> ``` ~~~ ` { } [ ] | assistant write( Action:␣write',
    ),
    parse: (text) => hasTextCall(`${text}</a>`, tools),
  },
} satisfies Record<string, Parser>;
