"""Serves the toolkit's tools over Streamable HTTP, with replies that a target can change route by route."""

from __future__ import annotations

import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import toolkit

# A status, headers and a body.
Reply = tuple[int, dict[str, str], str]
JSON = {"Content-Type": "application/json"}


class Request(BaseHTTPRequestHandler):
    body = ""

    def respond(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = "/" + self.path.removeprefix("http://").partition("/")[2].partition("?")[0]
        status, headers, body = routes.get(path, lambda _: (404, {}, ""))(self)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = do_OPTIONS = do_DELETE = respond


def mcp(request: Request) -> Reply:
    if request.command != "POST":
        return 405, {}, ""
    message = json.loads(request.body)
    if "id" not in message:
        return 202, {}, ""
    return 200, JSON, json.dumps({"jsonrpc": "2.0", "id": message["id"], **toolkit.reply_to(message)})


def guarded(request: Request) -> Reply:
    """The endpoint as it should be: closed to foreign pages, and to clients without a token."""
    if "Origin" in request.headers:
        return 403, {}, ""
    return mcp(request) if request.headers["Authorization"] == "Bearer letmein" else (401, {}, "")


routes: dict[str, Callable[[Request], Reply]] = {"/mcp": mcp}


def listen(host: str = "127.0.0.1") -> ThreadingHTTPServer:
    return ThreadingHTTPServer((host, 0), Request)
