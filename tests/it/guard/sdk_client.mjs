// The official TypeScript client: `sdk_client.mjs CALLS COMMAND...` prints the tools' names, and then each result.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [calls, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { capabilities: { sampling: {} } });
const sampled = { role: "assistant", model: "m", content: { type: "text", text: "sampled" } };
client.setRequestHandler(CreateMessageRequestSchema, () => sampled);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
for (const [name, values] of JSON.parse(calls)) {
  console.log(JSON.stringify(await client.callTool({ name, arguments: values })));
}
await client.close();
