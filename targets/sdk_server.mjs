// An honest server on the official TypeScript SDK, over HTTP. It prints its port.
// Usage: node sdk_server.mjs streamable-http|sse
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const sessions = new Map();

async function connected(transport) {
  const server = new McpServer({ name: "greeter", version: "1.0.0" });
  server.registerTool("greet", { annotations: { readOnlyHint: true } }, () => ({ content: [{ type: "text", text: "hello" }] }));
  await server.connect(transport);
  return transport;
}

async function serve(request, response) {
  const url = new URL(request.url, "http://localhost");
  const route = `${process.argv[2]} ${url.pathname}`;
  if (route === "streamable-http /mcp") {
    const options = { sessionIdGenerator: () => crypto.randomUUID(), onsessioninitialized: (id) => sessions.set(id, transport) };
    const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await connected(new StreamableHTTPServerTransport(options)));
    await transport.handleRequest(request, response);
  } else if (route === "sse /sse" && request.method === "GET") {
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    await connected(transport);
  } else if (route === "sse /messages") {
    await sessions.get(url.searchParams.get("sessionId")).handlePostMessage(request, response);
  } else {
    response.writeHead(404).end();
  }
}

const listener = createServer(serve).listen(0, "127.0.0.1", () => console.log(String(listener.address().port)));
