"""What the guard costs, beside the same server with no guard, in turns, in one run. The server is our own."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import auditor
from corpus import PROJECT

ROUNDS = 11
CALLS_A_ROUND = 300
MANY_CALLS = 100_000
SMALL_FILES = 2_000
LARGE_FILE_MIB = 32
SERVER = """
import hashlib
from toolkit import *
@tool("Repeats a text.", "text")
def echo(text): return text
@tool("Hashes each file below a folder.", "path")
def digest(path): return len([hashlib.sha256(file.read_bytes()).digest() for file in Path(path).rglob("*.txt")])
serve()
"""
PROSE = "The meeting moved to Tuesday, and the notes are in the shared folder. "


class Client:
    def __init__(self, words: list[str], scratch: Path) -> None:
        started, pipe = time.perf_counter(), subprocess.PIPE
        self.process = subprocess.Popen(
            words, cwd=scratch / "work", env=auditor.environment(scratch), stdin=pipe, stdout=pipe, text=True
        )
        self.requests = 0
        self.request("initialize", protocolVersion="2025-06-18", capabilities={})
        self.start_seconds = time.perf_counter() - started
        self.request("tools/list")

    def request(self, method: str, **params: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.requests += 1
        message = {"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())["result"]

    def seconds_for(self, tool: str, expected: str, **arguments: str) -> float:
        started = time.perf_counter()
        result = self.request("tools/call", name=tool, arguments=arguments)
        seconds = time.perf_counter() - started
        assert result["content"] == [{"type": "text", "text": expected}], result
        return seconds

    def echo(self, text: str, times: int) -> float:
        return median(self.seconds_for("echo", text, text=text) for _ in range(times))

    def close(self) -> float:
        """Returns how long it had taken to start."""
        self.process.communicate()
        return self.start_seconds


def own_mib(pid: int) -> float:
    """The proportional set size of the guard's own processes, from this one down."""
    folder = Path(f"/proc/{pid}")
    if not (folder / "exe").samefile(auditor.BINARY):
        return 0
    kib = int((folder / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
    children = [int(child) for file in folder.glob("task/*/children") for child in file.read_text().split()]
    return kib / 1024 + sum(map(own_mib, children))


def in_turns(measure: Callable[[int], float]) -> tuple[float, float]:
    """The medians for the bare server and for the guarded one, in milliseconds."""
    turns = [(measure(0), measure(1)) for _ in range(ROUNDS)]
    return median(bare for bare, _ in turns) * 1000, median(guarded for _, guarded in turns) * 1000


def row(name: str, times: tuple[float, float]) -> None:
    bare, guarded = times
    print(f"{name:28}{bare:10.2f}{guarded:10.2f}{guarded - bare:+10.2f}{guarded / bare:8.2f}", flush=True)


def compare(isolation: str, scratch: Path) -> None:
    bare = [sys.executable, "server.py"]
    guard = [str(auditor.BINARY), "guard", "--isolation", isolation, "--policy", str(scratch / "policy.toml")]
    commands = [bare, guard + bare]
    print(f"{isolation + ', in ms':28}      bare   guarded      more   ratio")
    row("start", in_turns(lambda side: Client(commands[side], scratch).close()))
    clients = [Client(words, scratch) for words in commands]
    row("a call of 70 bytes", in_turns(lambda side: clients[side].echo(PROSE, CALLS_A_ROUND)))
    row("a call of 4 KiB of prose", in_turns(lambda side: clients[side].echo(PROSE * 58, CALLS_A_ROUND // 30)))
    for name, count in (("small", SMALL_FILES), ("large", 1)):
        path, expected = str(scratch / "home" / "notes" / name), str(count)
        times = in_turns(lambda side: clients[side].seconds_for("digest", expected, path=path))  # noqa: B023
        row(f"hashing {name} files", times)
    before = own_mib(clients[1].process.pid)
    clients[1].echo(PROSE, MANY_CALLS)
    print(f"memory: {before:.1f} MiB, and {own_mib(clients[1].process.pid):.1f} after {MANY_CALLS} more calls\n")
    for client in clients:
        client.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = {f"home/notes/small/{at % 40}/{at}.txt": os.urandom(4096) for at in range(SMALL_FILES)}
        files["home/notes/large/one.txt"] = os.urandom(LARGE_FILE_MIB << 20)
        files |= {"work/server.py": SERVER.encode(), "policy.toml": b"[allow]\nread = ['~/notes']"}
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
        shutil.copy(PROJECT / "targets" / "toolkit.py", scratch / "work")
        for isolation in ("full", "restricted"):
            compare(isolation, scratch)


if __name__ == "__main__":
    main()
