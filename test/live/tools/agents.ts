// Other makers' agents, at the versions that the tests and the benchmark were written for.
import { delimiter } from 'node:path';
import { conda, npm } from './install.ts';

const PACKAGES = {
  claude: { name: '@anthropic-ai/claude-code', version: '2.1.358', script: 'install.cjs' },
  codex: { name: '@openai/codex', version: '0.177.4' },
  gemini: { name: '@google/gemini-cli', version: '0.72.0' },
  opencode: { name: 'opencode-ai', version: '1.19.5', script: 'postinstall.mjs' },
  pi: { name: '@earendil-works/pi-coding-agent', version: '1.11.0', node: 22 },
};

export type AgentName = keyof typeof PACKAGES;
export const agentNames = Object.keys(PACKAGES) as AgentName[];

/** An agent's package and version, as npm takes them. */
export const agentPackage = (agent: AgentName) => `${PACKAGES[agent].name}@${PACKAGES[agent].version}`;

/**
 * Installs an agent, and returns the folders to put first on PATH. They call their makers, so run one only where
 * loopback is the only network.
 */
export async function installAgent(agent: AgentName): Promise<string> {
  const { name, script, node }: { name: string; script?: string; node?: number } = PACKAGES[agent];
  const bin = await npm(agentPackage(agent), script && `${name}/${script}`);
  const needsNewerNode = node !== undefined && Number.parseInt(process.versions.node) < node;
  return needsNewerNode ? bin + delimiter + (await conda('nodejs=24')) : bin;
}
