"""Times the audit of a cached, pinned npx package against that of its installed program, in turns, in one run."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import auditor
import corpus

ROUNDS = 11


def main() -> None:
    (server,) = corpus.installed(["filesystem"])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        installed = auditor.command(server, scratch, ["--depth", "quick"])
        by_npx = [*installed[:-2], "npx", "-y", f"{server.package}@{server.version}", installed[-1]]
        # Only the download needs this machine's way to the registry.
        online = {**os.environ, **auditor.environment(scratch), "XDG_CACHE_HOME": str(scratch / "home" / ".cache")}
        subprocess.run(by_npx, cwd=scratch / "work", env=online, check=True, stdout=subprocess.DEVNULL)
        turns = [(auditor.run(installed, scratch), auditor.run(by_npx, scratch)) for _ in range(ROUNDS)]
    if failed := [run for turn in turns for run in turn if run.exit_code or "downloading" in run.stderr]:
        sys.exit(failed[0].stderr)
    direct, cached = (median(run.seconds for run in runs) for runs in zip(*turns, strict=True))
    print(
        f"installed {direct * 1000:.0f} ms, cached npx {cached * 1000:.0f} ms, "
        f"difference {(cached - direct) * 1000:+.0f} ms"
    )


if __name__ == "__main__":
    main()
