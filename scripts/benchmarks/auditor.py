"""Runs the release binary on a corpus server, with scratch folders for everything that it stores."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corpus import PROJECT, Server

BINARY = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")) / "release" / "mcp-behave"
REPORTS = PROJECT / "target" / "reports"
MAX_AUDIT_SECONDS = 900


@dataclass(frozen=True)
class Run:
    exit_code: int
    seconds: float
    stdout: str
    stderr: str


def environment(scratch: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(scratch / "home"), "MCP_BEHAVE_STATE_DIR": str(scratch / "pins")}


def command(server: Server, scratch: Path, flags: Sequence[str]) -> list[str]:
    workdir = scratch / "work"
    workdir.mkdir(parents=True, exist_ok=True)
    variables = [word for pair in server.variables(workdir) for word in ("-e", pair)]
    return [str(BINARY), "--out-dir", str(scratch / "audit"), *flags, *variables, *server.command(workdir)]


def run(words: Sequence[str], scratch: Path, patience: int = MAX_AUDIT_SECONDS) -> Run:
    started = time.perf_counter()
    done = subprocess.run(
        words,
        cwd=scratch / "work",
        env=environment(scratch),
        capture_output=True,
        text=True,
        timeout=patience,
        check=False,
    )
    return Run(done.returncode, time.perf_counter() - started, done.stdout, done.stderr)


def bubblewrap(paths: Sequence[Path]) -> list[str]:
    """Starts a command that sees the system and these paths, and has no network."""
    shown = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime"]
    shown += [sys.base_prefix, *map(str, paths)]
    shown += [str(Path(node).resolve().parents[1]) for node in filter(None, [shutil.which("node")])]
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return sandbox + [word for path in shown for word in ("--ro-bind-try", path, path)]


def write_text_report(scratch: Path) -> None:
    (scratch / "report.txt").write_text(run([str(BINARY), "report", str(scratch / "audit")], scratch).stdout)
