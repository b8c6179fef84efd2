"""Installs published MCP servers without running any of their code.

`python3 corpus.py [NAME...]` installs the named servers (all by default) and prints their folders.
"""

from __future__ import annotations

import csv
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
ROOT = Path(os.environ.get("MCP_BEHAVE_CORPUS", PROJECT / "target" / "corpus"))
SIDES = ("vulnerable", "fixed")


@dataclass(frozen=True)
class Server:
    name: str
    registry: str
    package: str
    version: str
    also_install: str
    program: str
    args: str
    env: str
    tools: int

    @property
    def folder(self) -> Path:
        return ROOT / f"{self.name}-{self.version}"

    def command(self, workdir: Path) -> list[str]:
        programs = "node_modules/.bin" if self.registry == "npm" else "bin"
        args = [word.format(workdir=workdir, settings=HERE / "settings") for word in shlex.split(self.args)]
        return [str(self.folder / programs / self.program), *args]

    def variables(self, workdir: Path) -> list[str]:
        return [pair.format(workdir=workdir) for pair in shlex.split(self.env)]

    def install(self) -> None:
        finished = self.folder / ".installed"
        if finished.exists():
            return
        print(f"installing {self.package} {self.version}", file=sys.stderr)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        extra = shlex.split(self.also_install)
        if self.registry == "npm":
            npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            steps = [[*npm, "--prefix", str(self.folder), f"{self.package}@{self.version}", *extra]]
        else:
            pip = [str(self.folder / "bin" / "pip"), "install", "--quiet", "--only-binary=:all:"]
            steps = [
                [sys.executable, "-m", "venv", str(self.folder)],
                [*pip, f"{self.package}=={self.version}", *extra],
            ]
        for step in steps:
            subprocess.run(step, check=True, stdout=sys.stderr)
        finished.touch()


DRIVERS = "psycopg[binary]==3.2.3 pymysql==1.1.1 redis==5.2.1"
# What tests and benchmarks need besides servers.
TOOLS = {
    "uv": Server("uv", "pypi", "uv", "0.13.15", "", "uv", "", "", 0),
    "database-drivers": Server("database-drivers", "pypi", "pymongo", "4.10.1", DRIVERS, "", "", "", 0),
    "sarif-schema": Server("sarif-schema", "npm", "@microsoft/jest-sarif", "1.0.0-beta.0", "", "", "", "", 0),
    "python-tool": Server("python-tool", "pypi", "mcp-behave", "0.1.2", "mcp<2", "mcp-behave", "", "", 0),
    "cisco": Server("cisco", "pypi", "cisco-ai-mcp-scanner", "4.8.7", "", "mcp-scanner", "", "", 0),
}


def table(name: str) -> list[dict[str, str]]:
    with (HERE / name).open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def advisories() -> dict[str, Server]:
    """Each published flaw's versions, as NAME-vulnerable and, if it has a fix, NAME-fixed."""
    shared = ("registry", "package", "also_install", "program", "args", "env")
    return {
        f"{row['name']}-{side}": Server(
            name=f"{row['name']}-{side}", version=row[side], tools=0, **{key: row[key] for key in shared}
        )
        for row in table("advisories.tsv")
        for side in SIDES
        if row[side]
    }


def installed(names: Sequence[str] = ()) -> list[Server]:
    """The named servers, or all of `installed.tsv`, installed."""
    servers = {row["name"]: Server(tools=int(row.pop("tools")), **row) for row in table("installed.tsv")}
    everything = {**servers, **advisories(), **TOOLS}
    if unknown := sorted(set(names) - everything.keys()):
        sys.exit(f"not in the corpus: {', '.join(unknown)}")
    chosen = [everything[name] for name in names or servers]
    ROOT.mkdir(parents=True, exist_ok=True)
    for server in chosen:
        # Tests that run side by side may want the same server.
        with (ROOT / f"{server.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            server.install()
    return chosen


if __name__ == "__main__":
    for server in installed(sys.argv[1:]):
        print(server.folder)
