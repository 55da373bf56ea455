// The table of agents that `wrap` recognises.
import { basename } from 'node:path';
import { claude } from './claude.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';
import { aictrl, opencode } from './opencode.ts';
import { pi } from './pi.ts';
import { listGatewayVariables } from './routes.ts';
import type { AgentRow } from './row.ts';

export type {
  AgentRow,
  CallRole,
  GatewayAddress,
  GatewayProvider,
  Launch,
  PreparedLaunch as Prepared,
  Resumed,
} from './row.ts';

const AGENTS = [claude, codex, gemini, opencode, aictrl, pi];

const other: AgentRow = {
  name: 'other',
  prepare: async ({ command, gateway }) => ({ args: command.slice(1), env: listGatewayVariables(gateway) }),
};

/** The row for a command, by the name of its program. */
export function findAgentRow([program = '']: readonly string[]): AgentRow {
  return AGENTS.find(({ name }) => name === basename(program)) ?? other;
}
