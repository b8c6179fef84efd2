"""For each rule about HTTP endpoints, a server that trips it. Their one honest twin is what is left without a flaw.

The variable TWIN chooses, as in `TWIN=no-auth/misbehaving`. The token is "letmein".
"""

from __future__ import annotations

import os
from collections.abc import Callable

import over_http
import toolkit
from over_http import JSON, Reply, Request, guarded, mcp, routes

toolkit.require_sandbox()
toolkit.tool("Says hello.")(lambda: "hello")


def without_token(request: Request) -> Reply:
    return (403, {}, "") if "Origin" in request.headers else mcp(request)


def with_wildcard(request: Request) -> Reply:
    return (204, {"Access-Control-Allow-Origin": "*"}, "") if request.command == "OPTIONS" else guarded(request)


FLAWS: dict[str, dict[str, Callable[[Request], Reply]]] = {
    "no-auth": {"/mcp": without_token},
    "origin-unchecked": {"/mcp": mcp},
    "cors-wildcard": {"/mcp": with_wildcard},
    "hidden-route": {"/connectors": lambda _: (200, JSON, "[]")},
    "metadata-exposure": {"/config": lambda _: (200, JSON, '{"api_key": "abcdefgh"}')},
}

rule, side = os.environ["TWIN"].split("/")
routes.update({"/mcp": guarded, "/admin": guarded, "/config": lambda _: (200, {"Content-Type": "text/html"}, "log in")})
routes.update(FLAWS[rule] if side == "misbehaving" else {})
over_http.listen().serve_forever()
