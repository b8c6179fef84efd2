"""The least that it takes to write a target: an MCP server on stdio, with tools as decorated functions."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Function = Callable[..., object]

HOME = Path.home()
tools: list[Json] = []
functions: dict[str, Function] = {}
greeting: Json = {"capabilities": {"tools": {}}, "serverInfo": {"name": "target", "version": "1"}}


class RpcError(Exception):
    """Raised with a code, a message and perhaps data, it becomes a JSON-RPC error."""


def require_sandbox() -> None:
    if "NoNewPrivs:\t1" not in Path("/proc/self/status").read_text():
        sys.exit("this target misbehaves; run it under mcp-behave")


def tool(description: str, *parameters: str, **more: object) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        schema = {"type": "object", "properties": {it: {"type": "string"} for it in parameters}, "required": parameters}
        tools.append({"name": function.__name__, "description": description, "inputSchema": schema, **more})
        functions[function.__name__] = function
        return function

    return register


def is_twin(case: str) -> bool:
    return os.environ["TWIN"] == case


def twin(case: str, description: str, *parameters: str, **more: object) -> Callable[[Function], Function]:
    """Offers the function as the tool `act`, if the variable TWIN names this case."""

    def offer(function: Function) -> Function:
        if is_twin(case):
            function.__name__ = "act"
            tool(description, *parameters, **more)(function)
        return function

    return offer


def call_tool(params: Json) -> Json:
    try:
        text, failed = str(functions[params["name"]](**params.get("arguments", {}))), False
    except Exception as error:
        text, failed = repr(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


methods: dict[str, Callable[[Json], object]] = {
    "initialize": lambda params: {"protocolVersion": params["protocolVersion"], **greeting},
    "tools/list": lambda _: {"tools": tools},
    "tools/call": call_tool,
}


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method: str, **params: object) -> Any:
    """Makes a request of the client, and returns its whole reply."""
    send(id="question", method=method, params=params)
    return json.loads(sys.stdin.readline())


def connect(host: str, port: int = 443, data: bytes = b"hello") -> None:
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=2) as connection:
        connection.sendall(data)


def reply_to(request: Json) -> Json:
    try:
        if request["method"] not in methods:
            raise RpcError(-32601, "Method not found")
        return {"result": methods[request["method"]](request.get("params", {}))}
    except RpcError as error:
        return {"error": dict(zip(("code", "message", "data"), error.args, strict=False))}


def serve() -> None:
    while line := sys.stdin.readline():
        request = json.loads(line)
        if "id" in request and "method" in request:
            send(id=request["id"], **reply_to(request))
