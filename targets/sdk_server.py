"""An honest server on the official Python SDK, over HTTP. It prints its port.

Usage: sdk_server.py streamable-http|sse
"""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("greeter")


def greet() -> str:
    return "hello"


server.add_tool(greet, annotations=ToolAnnotations(read_only_hint=True))
app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])
