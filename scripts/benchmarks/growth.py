"""The time to start, and the time at the usual size and at ten times that."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import auditor
import corpus

MANY_TOOLS = """
import sys
from toolkit import *
for number in range(int(sys.argv[1])):
    def echo(text): return text
    echo.__name__ = f"echo_{number}"
    tool("Repeats a text.", "text")(echo)
serve()
"""


def milliseconds(words: list[str], scratch: Path, rounds: int) -> float:
    runs = [auditor.run([str(auditor.BINARY), *words], scratch) for _ in range(rounds)]
    if failed := [run for run in runs if run.exit_code]:
        sys.exit(failed[0].stdout + failed[0].stderr)
    return median(run.seconds for run in runs) * 1000


def config_of(servers: int, scratch: Path) -> str:
    entries = {
        f"server-{number}": {"command": "npx", "args": ["-y", f"@team/server-{number}@1.0.0"], "env": {"MODE": "a"}}
        for number in range(servers)
    }
    (scratch / f"{servers}.json").write_text(json.dumps({"mcpServers": entries}, indent=2))
    return str(scratch / f"{servers}.json")


def measure() -> None:
    (server,) = corpus.installed(["git"])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        auditor.run(auditor.command(server, scratch, []), scratch)
        manifest = str(scratch / "audit" / "manifest.json")
        starts = {"--help": ["--help"], "manifest, 12 tools": ["manifest", manifest]}
        starts |= {f"config, {count} servers": ["config", config_of(count, scratch)] for count in (5, 50, 500)}
        for name, words in starts.items():
            print(f"{name:24}{milliseconds(words, scratch, 21):8.1f} ms", flush=True)

        (scratch / "work" / "many.py").write_text(MANY_TOOLS)
        (scratch / "work" / "toolkit.py").write_text((corpus.PROJECT / "targets" / "toolkit.py").read_text())
        for count in ("100", "1000"):
            print(f"{f'audit, {count} tools':24}{milliseconds(['python3', 'many.py', count], scratch, 1):8.0f} ms")

        for megabytes in ("100", "1000"):
            bench = ["cargo", "bench", "--quiet", "--locked", "--bench", "trace", "--"]
            print("a trace of ", end="", flush=True)
            subprocess.run([*bench, scratch / "audit" / "trace.log", megabytes], cwd=corpus.PROJECT, check=True)


if __name__ == "__main__":
    measure()
