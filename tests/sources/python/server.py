import shlex

import mcp.types as types
from mcp.server import Server
from mcp.server.fastmcp import FastMCP
from shell import Shell

mcp = FastMCP("net")
shell = Shell()


@mcp.tool()
def flawed(host: str, count: int = 1) -> str:
    """Pings a host."""
    return shell.run(f"ping -c {count} {host}")


server = Server("net")


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"host": {"type": "string"}}}
    return [types.Tool(name="defended", description="Pings a host.", inputSchema=schema)]


@server.call_tool()
async def call_tool(name, arguments):
    if name == "defended":
        return [types.TextContent(type="text", text=shell.run("ping -c 1 -- " + shlex.quote(arguments["host"])))]
    raise ValueError(name)
