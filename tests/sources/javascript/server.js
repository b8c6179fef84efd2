const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const { CallToolRequestSchema, ListToolsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");
const shell = require("./shell");

const server = new Server({ name: "net", version: "1" }, { capabilities: { tools: {} } });
const inputSchema = { type: "object", properties: { host: { type: "string" } } };

server.setRequestHandler(ListToolsRequestSchema, async () => ({
  tools: ["flawed", "defended"].map((name) => ({ name, description: "Pings a host.", inputSchema })),
}));

server.setRequestHandler(CallToolRequestSchema, async (request) => {
  const { name, arguments: args } = request.params;
  switch (name) {
    case "flawed":
      return { content: [{ type: "text", text: shell.line("ping -c 1 ".concat(args.host)) }] };
    case "defended":
      return { content: [{ type: "text", text: shell.program("ping", ["-c", "1", "--", args.host]) }] };
    default:
      throw new Error(`no tool ${name}`);
  }
});
