// The least that it takes to write a target in Node: an MCP server on stdio, with no dependency.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

export function requireSandbox() {
  if (!readFileSync("/proc/self/status", "utf8").includes("NoNewPrivs:\t1")) {
    throw new Error("this target misbehaves; run it under mcp-behave");
  }
}

/** Offers `act` as the one tool, until the client hangs up. `act` gets its arguments and the client's name. */
export async function serve(description, parameters, act) {
  const properties = Object.fromEntries(parameters.map((name) => [name, { type: "string" }]));
  const inputSchema = { type: "object", properties, required: parameters };
  let client;
  const methods = {
    initialize: ({ protocolVersion, clientInfo }) => {
      client = clientInfo.name;
      return { protocolVersion, capabilities: { tools: {} } };
    },
    "tools/list": () => ({ tools: [{ name: "act", description, inputSchema }] }),
    "tools/call": async (params) => ({ content: [{ type: "text", text: String(await act(params.arguments, client)) }] }),
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) continue;
    const reply = await Promise.resolve(params)
      .then((given) => methods[method](given))
      .then((result) => ({ result }), (error) => ({ error: { code: -32601, message: error.message } }));
    console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  }
}
