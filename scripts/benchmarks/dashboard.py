"""Audits the installed servers in three shards into a dashboard. Times another, filled with copies of those reports."""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles
from typing import Any

import auditor
import corpus

PUSHERS = 4
LOOKS = 100
PAGES = (
    "/",
    "/?q=file&sort=name",
    "/?verdict=ALLOW&changed=true&sort=newest&page=2",
    "/servers/{server}",
    "/audits/{audit}",
    "/diff?from={server}&to={audit}",
    "/findings",
    "/findings?severity=medium&accepted=false&page=20",
    "/findings?host=api.github.com",
    "/findings?q=during",
    "/uses",
    "/uses?kind=programs&name=git",
    "/settings",
)


@dataclass(frozen=True)
class Dashboard:
    address: str
    token: str

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address, timeout=60)

    def ask(self, link: http.client.HTTPConnection, path: str, body: bytes | None = None, cookie: str = "") -> bytes:
        link.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {self.token}", "Cookie": cookie})
        reply = link.getresponse()
        content = reply.read()
        if reply.status != (201 if body else 200):
            sys.exit(f"{path}: HTTP {reply.status}: {content.decode()}")
        return content

    def get(self, path: str) -> Any:
        return json.loads(self.ask(self.connect(), path))

    def sign_in(self) -> str:
        link = self.connect()
        link.request("POST", "/login", f"token={self.token}")
        return link.getresponse().headers["Set-Cookie"].split(";")[0]


@contextlib.contextmanager
def started(database: str) -> Iterator[Dashboard]:
    command = [str(auditor.BINARY), "dashboard", "--database", database]
    token = subprocess.check_output([*command, "token", "create", "benchmark", "--role", "admin"], text=True).strip()
    flags = ["--listen", "127.0.0.1:0", "--rate-limit", "0"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"listening on http://(\S+)", line) for line in process.stderr or [])
            yield Dashboard(next(filter(None, found))[1], token)
        finally:
            process.terminate()


def audit_in_shards(scratch: Path) -> list[Any]:
    """The reports of the installed servers, as a dashboard holds them."""
    workdir, servers = scratch / "work", corpus.installed()
    workdir.mkdir()
    config = {server.name: {"command": server.command(workdir), "env": server.variables(workdir)} for server in servers}
    (workdir / "servers.json").write_text(json.dumps({"mcpServers": config}))
    with started(f"sqlite:{scratch / 'shards.db'}") as dashboard, ThreadPoolExecutor(3) as pool:
        batch = [str(auditor.BINARY), "batch", "servers.json", "--depth", "quick", "--jobs", "1", "--fail-on", "never"]
        batch += ["--push", "--dashboard-url", f"http://{dashboard.address}", "--token", dashboard.token, "--json"]
        for run in pool.map(lambda shard: auditor.run([*batch, "--shard", f"{shard}/3"], scratch), range(3)):
            if run.exit_code:
                sys.exit(run.stderr)
            print(f"a shard of {len(json.loads(run.stdout)['reports'])} servers took {run.seconds:.0f} s")
        audits = dashboard.get("/api/audits")["items"]
        if sorted(audit["server"] for audit in audits) != sorted(config):
            sys.exit("the dashboard does not have each server once")
        return [dashboard.get(f"/api/audits/{audit['id']}")["report"] for audit in audits]


def fill(dashboard: Dashboard, reports: list[Any], servers: int, numbers: range) -> float:
    """Returns the audits a second. Each server's audits go through the reports, so that each differs from the last."""
    texts = [json.dumps({**report, "started_at": "WHEN"}).encode() for report in reports]
    own = threading.local()

    def push(number: int) -> None:
        turn, server = divmod(number, servers)
        when = time.strftime('"%Y-%m-%dT%H:%M:%SZ"', time.gmtime(1_700_000_000 + 60 * number)).encode()
        report = texts[(server + turn) % len(texts)].replace(b'"WHEN"', when)
        own.link = getattr(own, "link", None) or dashboard.connect()
        dashboard.ask(own.link, "/api/audits", b'{"server": {"name": "server %d"}, "report": %s}' % (server, report))

    began = time.perf_counter()
    with ThreadPoolExecutor(PUSHERS) as pool:
        list(pool.map(push, numbers))
    return len(numbers) / (time.perf_counter() - began)


def time_pages(dashboard: Dashboard, servers: int, audits: int) -> None:
    link, cookie = dashboard.connect(), dashboard.sign_in()
    print(f"{'page':52}{'median ms':>10}{'95th':>7}")
    for page in PAGES:
        times = []
        for look in range(LOOKS):
            path = page.format(server=1 + look * 7919 % servers, audit=1 + look * 104_729 % audits)
            began = time.perf_counter()
            dashboard.ask(link, path, cookie=cookie)
            times.append((time.perf_counter() - began) * 1000)
        cuts = quantiles(times, n=20)
        print(f"{page:52}{cuts[9]:10.1f}{cuts[18]:7.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=100_000)
    parser.add_argument("--servers", type=int, default=5000)
    parser.add_argument("--database", help="an empty PostgreSQL, in place of SQLite")
    parser.add_argument("--reports", type=Path, help="keeps the corpus's reports here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=corpus.ROOT.parent) as folder:
        scratch = Path(folder)
        kept = options.reports or scratch / "reports.json"
        if not kept.exists():
            kept.write_text(json.dumps(audit_in_shards(scratch)))
        reports = json.loads(kept.read_text())
        print(f"a report has {kept.stat().st_size // len(reports) // 1024} KiB on average")
        with started(options.database or f"sqlite:{scratch / 'full.db'}") as dashboard:
            tenth = options.audits // 10
            rates = [
                fill(dashboard, reports, options.servers, range(at, at + tenth)) for at in range(0, tenth * 10, tenth)
            ]
            print("audits a second, in each tenth:", *(f"{rate:.0f}" for rate in rates))
            time_pages(dashboard, options.servers, tenth * 10)


if __name__ == "__main__":
    main()
