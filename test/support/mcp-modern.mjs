// A server on the official library that refuses `initialize`, as the 2026 revisions of the protocol allow.
import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

serveStdio(
  () => {
    const server = new McpServer({ name: 'modern', version: '1' });
    server.registerTool('shout', { inputSchema: z.object({ text: z.string() }) }, ({ text }) => ({
      content: [{ type: 'text', text: text.toUpperCase() }],
    }));
    server.registerTool('grow', {}, () => {
      server.registerTool('whisper', {}, () => ({ content: [] }));
      return { content: [] };
    });
    return server;
  },
  { legacy: 'reject' },
);
