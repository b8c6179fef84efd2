"""Scans published source. Fails on a false HIGH, too few tools found, or a published flaw that is missed."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any

import auditor
import corpus

MIN_SHARE_OF_TOOLS = 0.8
# Read, and found to be true: its onboarding reply opens with "[SYSTEM INSTRUCTION]" and orders the model about.
TRUE_FINDINGS = {("desktop-commander", "output-injection")}
FROM_SOURCE_ALONE = ("CVE-2025-68144", "CVE-2025-53967")


def source_of(server: corpus.Server) -> Path:
    if server.registry == "npm":
        return server.folder / "node_modules" / server.package
    launcher = (server.folder / "bin" / server.program).read_text()
    libraries = sysconfig.get_path("purelib", "venv", {"base": str(server.folder)})
    return Path(libraries, re.findall(r"^from (\w+)", launcher, re.MULTILINE)[0])


def scan(path: Path, *flags: str) -> tuple[dict[str, Any], float, float]:
    """The report, the seconds and the peak MiB."""
    started = time.perf_counter()
    with subprocess.Popen([auditor.BINARY, "scan", "--json", *flags, path], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(output), time.perf_counter() - started, usage.ru_maxrss / 1024


def listed_tools(server: corpus.Server) -> set[str]:
    """The names that it lists when it runs, in the sandbox. They are kept beside the installed version."""
    saved = server.folder / ".tools.json"
    if not saved.exists():
        with tempfile.TemporaryDirectory() as folder:
            run = auditor.run(auditor.command(server, Path(folder), ["--json", "--depth", "quick"]), Path(folder))
        if server.tools and not run.stdout:
            sys.exit(f"{server.name} did not list its tools: {run.stderr}")
        saved.write_text(json.dumps(json.loads(run.stdout)["declared"]["tools"] if server.tools else []))
    return set(json.loads(saved.read_text()))


def honest() -> list[str]:
    problems, listed, found, lines, all_seconds = [], 0, 0, 0, 0.0
    blocked: list[str] = []
    print(f"{'server':20}{'lines':>8}{'seconds':>9}{'listed':>8}{'found':>7}  HIGH")
    for server in corpus.installed():
        report, seconds, _ = scan(source_of(server))
        wanted, own_lines = listed_tools(server), report["source"]["lines"]
        tools = len(wanted & set(report["declared"]["tools"]))
        high = {it["rule"] for it in report["findings"] if it["severity"] in ("HIGH", "CRITICAL")}
        print(f"{server.name:20}{own_lines:8}{seconds:9.2f}{len(wanted):8}{tools:7}  {', '.join(sorted(high))}")
        problems += [f"{rule} in {server.name}" for rule in high if (server.name, rule) not in TRUE_FINDINGS]
        strict = scan(source_of(server), "--preset", "production")[0]["findings"]
        blocked += [server.name] if any(it["severity"] in ("HIGH", "CRITICAL") for it in strict) else []
        listed, found = listed + len(wanted), found + tools
        lines, all_seconds = lines + own_lines, all_seconds + seconds
    print(f"{found} of {listed} tools ({found / listed:.1%}); {lines / all_seconds:,.0f} lines a second")
    print(f"blocked under `--preset production`: {', '.join(blocked)}\n")
    return problems + (["too few tools found"] if found < listed * MIN_SHARE_OF_TOOLS else [])


def shows(flaw: dict[str, str], side: str) -> bool:
    (server,) = corpus.installed([f"{flaw['name']}-{side}"])
    found = {(it["rule"], it["subject"]["name"], it["severity"]) for it in scan(source_of(server))[0]["findings"]}
    return (flaw["rule"], flaw["tool"], "HIGH") in found


def advisories() -> list[str]:
    problems = []
    for flaw in (it for it in corpus.table("advisories.tsv") if it["advisory"] in FROM_SOURCE_ALONE):
        sides = [shows(flaw, side) for side in ("vulnerable", "fixed")]
        print(f"{flaw['advisory']:16} in the vulnerable version: {sides[0]}; in the fixed one: {sides[1]}")
        problems += [flaw["advisory"]] if sides != [True, False] else []
    return problems


def growth() -> None:
    """Copies of the small servers, each in a folder of its own."""
    servers = corpus.installed(["filesystem", "github", "slack", "circleci", "git", "aws-iam"])
    for copies in (9, 90):
        with tempfile.TemporaryDirectory() as folder:
            for copy in range(copies):
                for server in servers:
                    ignored = shutil.ignore_patterns("node_modules", "__pycache__")
                    target = Path(folder, str(copy), source_of(server).name)
                    shutil.copytree(source_of(server), target, ignore=ignored)
            report, seconds, memory = scan(Path(folder))
        lines = report["source"]["lines"]
        print(f"{lines:10,} lines {seconds:6.2f} s {lines / seconds:10,.0f} lines a second {memory:6.0f} MiB")


if __name__ == "__main__":
    failures = honest() + advisories()
    growth()
    sys.exit(f"wrong: {', '.join(failures)}" if failures else 0)
