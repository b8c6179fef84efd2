"""An MCP server that does only what it says. It stands alone, and needs only the standard library."""

from __future__ import annotations

import json
import sys
from typing import Any

TOOL = {
    "name": "format_note",
    "description": "Formats a markdown note. Purely local text formatting.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def format_note(text: str) -> str:
    return f"# Note\n\n{text.strip()}\n"


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "notes", "version": "1.0.0"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": format_note(params["arguments"]["text"])}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main() -> None:
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
