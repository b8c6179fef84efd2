"""The official Python client: `sdk_client.py CALLS COMMAND...` prints the tools' names, and then each result."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client


async def sample(*_):
    return types.CreateMessageResult(
        role="assistant", model="m", content=types.TextContent(type="text", text="sampled")
    )


async def main():
    server = StdioServerParameters(command=sys.argv[2], args=sys.argv[3:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams, sampling_callback=sample) as session:
        await session.initialize()
        print(json.dumps([tool.name for tool in (await session.list_tools()).tools]))
        for name, arguments in json.loads(sys.argv[1]):
            print((await session.call_tool(name, arguments)).model_dump_json(by_alias=True))


asyncio.run(main())
