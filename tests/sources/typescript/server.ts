import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { z } from "zod";
import { runLine as run } from "./shell.js";

const server = new McpServer({ name: "net", version: "1" });

server.registerTool(
  "flawed",
  { description: "Pings a host.", inputSchema: { host: z.string().describe("The host") } },
  async ({ host }: { host: string }) => ({ content: [{ type: "text" as const, text: await run(`ping -c 1 ${host}`) }] }),
);

server.tool("defended", "Pings a host.", { host: z.string().regex(/^[a-z0-9][a-z0-9.]*$/) }, async (input) => ({
  content: [{ type: "text", text: await run(`ping -c 1 ${input.host}`) }],
}));
