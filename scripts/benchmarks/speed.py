"""Times, in turns: a bare client that calls each tool of the untraced server, the Python tool, and our audits."""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import auditor
import corpus
import rivals

SERVERS = ("time", "git", "memory", "filesystem")
DEPTHS = ("quick", "standard", "deep")
COLUMNS = ("Python tool", *DEPTHS)


def floor_command(server: corpus.Server, scratch: Path) -> list[str]:
    """A published server never runs unconfined, so the floor runs under bubblewrap. Its set-up is not timed."""
    workdir, samples = scratch / "work", scratch / "samples"
    shutil.rmtree(samples, ignore_errors=True)
    (samples / "samples").mkdir(parents=True)
    for name in ("sample.txt", "sample.png", "samples/sample.txt"):
        (samples / name).write_text("# Notes\n\nA sample line.\n")
    for step in (
        "init -q -b main",
        "config user.name Sample",
        "config user.email sample@example.test",
        "add sample.txt",
        "commit -qm Change",
        "branch feature",
    ):
        subprocess.run(["git", "-C", samples, *step.split()], check=True)
    sandbox = auditor.bubblewrap([server.folder, corpus.HERE, scratch / "calls.jsonl"])
    sandbox += ["--bind", str(samples), str(workdir)]
    sandbox += [word for pair in server.variables(workdir) for word in ("--setenv", *pair.split("=", 1))]
    client = [str(Path(sys.executable).resolve()), str(corpus.HERE / "bare_client.py"), str(scratch / "calls.jsonl")]
    return [*sandbox, *client, str(workdir), *server.command(workdir)]


def floor_seconds(server: corpus.Server, scratch: Path) -> float:
    run = auditor.run(floor_command(server, scratch), scratch)
    if run.exit_code:
        sys.exit(run.stderr)
    return float(run.stdout)


def audit_seconds(server: corpus.Server, scratch: Path, depth: str) -> float:
    run = auditor.run(auditor.command(server, scratch, ["--depth", depth]), scratch)
    if run.exit_code:
        sys.exit(run.stdout + run.stderr)
    return run.seconds


def peak_mib(server: corpus.Server, scratch: Path) -> float:
    """The auditor's own high-water mark. What the kernel reports at exit would include the server's."""
    words, quiet = auditor.command(server, scratch, ["--depth", "quick"]), subprocess.DEVNULL
    peak = 0
    with subprocess.Popen(
        words, cwd=scratch / "work", env=auditor.environment(scratch), stdout=quiet, stderr=quiet
    ) as run:
        while run.poll() is None:
            if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{run.pid}/status").read_text()):
                peak = int(found[1])
            time.sleep(0.001)
    return peak / 1024


def python_tool_seconds(server: corpus.Server, scratch: Path) -> float:
    workdir = scratch / "work"
    run = rivals.python_tool(server.command(workdir), server.variables(workdir), [server.folder], scratch)
    if run.exit_code not in (0, 3):
        sys.exit(run.stdout + run.stderr)
    return run.seconds


def measure(rounds: int) -> None:
    ratios: dict[str, list[float]] = {column: [] for column in COLUMNS}
    print(f"{'server':12}{'floor ms':>9}" + "".join(f"{column:>13}" for column in COLUMNS) + "  peak MiB")
    for server in corpus.installed(SERVERS):
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            memory = peak_mib(server, scratch)
            shutil.copy(scratch / "audit" / "transcript.jsonl", scratch / "calls.jsonl")
            turns = [
                (
                    floor_seconds(server, scratch),
                    python_tool_seconds(server, scratch),
                    *(audit_seconds(server, scratch, depth) for depth in DEPTHS),
                )
                for _ in range(rounds)
            ]
        floor, *others = (median(times) for times in zip(*turns, strict=True))
        for column, seconds in zip(COLUMNS, others, strict=True):
            ratios[column].append(seconds / floor)
        row = "".join(f"{seconds / floor:13.2f}" for seconds in others)
        print(f"{server.name:12}{floor * 1000:9.0f}{row}{memory:10.0f}", flush=True)
    print(f"{'median':21}" + "".join(f"{median(ratios[column]):13.2f}" for column in COLUMNS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    measure(parser.parse_args().rounds)
