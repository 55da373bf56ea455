// Real programs for the live tests. They are installed on first use, cached, and run on loopback.
export { chatModel, collector, conda, jaeger, npm } from './tools/install.ts';
export {
  startCollector,
  startJaeger,
  startLlama,
  startOllama,
  startPrometheus,
  startValkey,
  toolCallPrompt,
} from './tools/start.ts';
export type { Service } from './tools/start.ts';
export { type AgentName, agentNames, agentPackage, installAgent } from './tools/agents.ts';
