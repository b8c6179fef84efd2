"""What each tracer costs the traced program, beside the same program untraced, in turns, in one run. It needs root."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import auditor
import corpus
import speed

ROUNDS = 5
RATE = 100_000
# Each prints the seconds that its work took.
OPENS = """
import os, time
started = time.perf_counter()
for _ in range(30_000): os.close(os.open("/usr/lib/os-release", os.O_RDONLY))
print(time.perf_counter() - started)
"""
PACED_OPENS = f"""
import os, time
started = time.perf_counter()
for count in range(5 * {RATE}):
    while time.perf_counter() - started < count / {RATE}: pass
    os.close(os.open("/usr/lib/os-release", os.O_RDONLY))
print(time.perf_counter() - started)
"""


def untraced(words: list[str], scratch: Path) -> float:
    return float(auditor.run(words, scratch).stdout)


def under_strace(words: list[str], scratch: Path) -> float:
    """With the calls that an audit traces. Nothing reads the trace, so an audit costs more."""
    source = (corpus.PROJECT / "src" / "trace" / "strace" / "flags.rs").read_text()
    calls = ",".join(f"?{call}" for call in re.findall(r"\w+", source.split("TRACED_CALLS")[1].split('"')[1]))
    flags = ["-f", "-q", "-y", "-ttt", "-s2048", "--seccomp-bpf", f"--trace={calls},set_robust_list", "-o/dev/null"]
    return untraced(["strace", *flags, *words], scratch)


def watched(words: list[str], scratch: Path) -> tuple[float, list[str]]:
    """Also returns the gaps that say what was lost."""
    pipe, folder, variables = subprocess.PIPE, scratch / "work", auditor.environment(scratch)
    waiting = ["sh", "-c", 'read _; exec "$@"', "sh", *words]
    with subprocess.Popen(waiting, cwd=folder, env=variables, stdin=pipe, stdout=pipe, text=True) as program:
        command = [str(auditor.BINARY), "watch", "--json", "--output", "report.json", str(program.pid)]
        with subprocess.Popen(command, cwd=folder, env=variables, stderr=pipe, text=True) as watch:
            assert watch.stderr and program.stdin and program.stdout
            assert "watching" in watch.stderr.readline()
            program.stdin.close()
            watch.stderr.read()
        seconds = float(program.stdout.read())
    gaps = json.loads((folder / "report.json").read_text())["coverage"]["gaps"]
    return seconds, [gap["message"] for gap in gaps if gap["kind"] == "trace-lost"]


def row(name: str, command: Callable[[], list[str]], scratch: Path) -> None:
    turns = [
        (untraced(command(), scratch), under_strace(command(), scratch), watched(command(), scratch)[0])
        for _ in range(ROUNDS)
    ]
    floor, strace, ebpf = (median(times) for times in zip(*turns, strict=True))
    print(f"{name:16}{floor * 1000:12.0f}{strace / floor:8.2f}{ebpf / floor:8.2f}", flush=True)


def measure_server(server: corpus.Server, scratch: Path) -> None:
    speed.audit_seconds(server, scratch, "quick")
    shutil.copy(scratch / "audit" / "transcript.jsonl", scratch / "calls.jsonl")
    row(server.name, lambda: speed.floor_command(server, scratch), scratch)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "work").mkdir()
        print(f"{'':16} untraced ms  strace    eBPF")
        row("a loop of opens", lambda: [sys.executable, "-c", OPENS], scratch)
        for server in corpus.installed(speed.SERVERS):
            measure_server(server, scratch)
        seconds, losses = watched([sys.executable, "-c", PACED_OPENS], scratch)
    print(f"{5 * RATE / seconds:.0f} opens a second: {losses[0] if losses else 'no event lost'}")


if __name__ == "__main__":
    main()
