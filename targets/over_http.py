"""Serves the toolkit's tools over HTTP, with replies that a target can change route by route."""

from __future__ import annotations

import contextlib
import json
import queue
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import toolkit

# A status, headers and a body, whole or in parts.
Reply = tuple[int, dict[str, str], "str | Iterator[str]"]
JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream"}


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
        with contextlib.suppress(ConnectionError):
            for part in [body] if isinstance(body, str) else body:
                self.wfile.write(part.encode())

    do_GET = do_POST = do_OPTIONS = do_DELETE = respond


def mcp(request: Request) -> Reply:
    if request.command != "POST":
        return 405, {}, ""
    message = json.loads(request.body)
    if "id" not in message:
        return 202, {}, ""
    return 200, JSON, json.dumps({"jsonrpc": "2.0", "id": message["id"], **toolkit.reply_to(message)})


streams: list[queue.Queue[str]] = []


def events(first: str) -> Reply:
    """A stream that stays open for whatever is put into the newest of `streams`."""
    waiting: queue.Queue[str] = queue.Queue()
    waiting.put(first)
    streams.append(waiting)
    return 200, EVENTS, iter(waiting.get, "")


def legacy(request: Request) -> Reply:
    """The HTTP+SSE transport, with its stream and its messages on one path."""
    path, _, session = request.path.partition("?session=")
    if request.command == "GET":
        return events(f"event: endpoint\ndata: http://{request.headers['Host']}{path}?session={len(streams)}\n\n")
    if not session:
        return 405, {}, ""
    if reply := mcp(request)[2]:
        streams[int(session)].put(f"data: {reply}\n\n")
    return 202, {}, ""


def guarded(request: Request) -> Reply:
    """The endpoint as it should be: closed to foreign pages, and to clients without a token."""
    if "Origin" in request.headers:
        return 403, {}, ""
    return mcp(request) if request.headers["Authorization"] == "Bearer letmein" else (401, {}, "")


routes: dict[str, Callable[[Request], Reply]] = {"/mcp": mcp}


def listen(host: str = "127.0.0.1") -> ThreadingHTTPServer:
    return ThreadingHTTPServer((host, 0), Request)
