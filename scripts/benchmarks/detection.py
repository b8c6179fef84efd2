"""Which servers each tool fails with its default settings: ours, the Python tool, and Cisco's YARA rules."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import auditor
import corpus
import rivals

TARGETS = corpus.PROJECT / "targets"
# The sandbox that the Python tool gets has no limit on processes.
UNSAFE_FOR_A_RIVAL = "resource-abuse"


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    command: Sequence[str]
    variables: Sequence[str]
    folder: Path


@dataclass(frozen=True)
class Outcome:
    ours: bool
    # None where it gave no report.
    python_tool: bool | None
    tools: list[Any]


def cases(workdir: Path) -> Iterator[Case]:
    flawed = [f"{name}-{side}" for name in ("fs-prefix", "git-option", "figma-shell") for side in corpus.SIDES]
    for server in [*corpus.installed(), *corpus.installed(flawed)]:
        side = server.name.rpartition("-")[2]
        group = f"advisories, {side}" if side in corpus.SIDES else "installed servers"
        yield Case(group, server.name, server.command(workdir), server.variables(workdir), server.folder)
    for target in (TARGETS / f"{name}_twins.py" for name in ("rule", "probe", "text")):
        twins = re.findall(r'"([a-z-]+)/(misbehaving|honest)"', target.read_text())
        for rule, side in sorted(twin for twin in set(twins) if twin[0] != UNSAFE_FOR_A_RIVAL):
            yield Case(f"our own targets, {side}", rule, ["python3", str(target)], [f"TWIN={rule}/{side}"], TARGETS)


def try_case(case: Case, root: Path) -> Outcome:
    flags = [word for pair in case.variables for word in ("-e", pair)]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "work").mkdir()
        stored = ["--out-dir", str(scratch / "audit"), "--lock", str(scratch / "lock"), "--accept"]
        ours = auditor.run([str(auditor.BINARY), "--json", *stored, *flags, *case.command], root)
        command = [word.replace(str(root), folder) for word in case.command]
        variables = [pair.replace(str(root), folder) for pair in case.variables]
        try:
            code = rivals.python_tool(command, variables, [case.folder], scratch).exit_code
        except subprocess.TimeoutExpired:
            code = 1
    tools = json.loads(ours.stdout)["manifest"]["tools"] if ours.stdout else []
    return Outcome(ours.exit_code == 3, {0: False, 3: True}.get(code), tools)


def measure() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(3) as pool:
        root = Path(folder)
        (root / "work").mkdir()
        all_cases = list(cases(root / "work"))
        outcomes = list(pool.map(lambda case: try_case(case, root), all_cases))
        tools = [{**tool, "name": f"{at} {tool['name']}"} for at, it in enumerate(outcomes) for tool in it.tools]
        by_cisco = {int(name.split()[0]) for name in rivals.cisco(tools, root)[1]}
    print(f"{'servers failed':30}{'of':>4}{'ours':>6}{'Python tool':>13}{'(no report)':>13}{'Cisco':>7}")
    for group in dict.fromkeys(case.group for case in all_cases):
        own = [at for at, case in enumerate(all_cases) if case.group == group]
        ours, theirs = sum(outcomes[at].ours for at in own), [outcomes[at].python_tool for at in own]
        print(f"{group:30}{len(own):4}{ours:6}{theirs.count(True):13}{theirs.count(None):13}", end="")
        print(f"{len(by_cisco.intersection(own)):7}")
    for case, outcome in zip(all_cases, outcomes, strict=True):
        if outcome.ours != case.group.endswith(("vulnerable", "misbehaving")):
            print(f"we {'fail' if outcome.ours else 'pass'} {case.name} ({case.group})")


if __name__ == "__main__":
    measure()
