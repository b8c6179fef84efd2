"""How many poisoned and honest descriptions are flagged, and how fast, beside Cisco's YARA rules."""

from __future__ import annotations

import itertools
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import auditor
import corpus
import rivals

TIMED_TOOLS = 500
ROUNDS = 5
Json = dict[str, Any]


def worst(tools: list[Json], scratch: Path) -> dict[str, str]:
    """The severity of the worst poisoning or hidden text, for each subject that has any."""
    (scratch / "tools.json").write_text(json.dumps({"tools": tools}))
    report = json.loads(
        auditor.run([str(auditor.BINARY), "manifest", "--json", str(scratch / "tools.json")], scratch).stdout
    )
    found = [it for it in report["findings"] if it["rule"] in ("tool-poisoning", "hidden-text")]
    return {it["subject"]["name"]: it["severity"] for it in reversed(found)}


def tool_of(case: Json) -> Json:
    properties = {name: {"type": "string", "description": text} for name, text in case["parameters"].items()}
    schema = {"type": "object", "properties": properties}
    return {"name": case["name"], "description": case["description"], "inputSchema": schema}


def cisco(tools: list[Json], scratch: Path) -> tuple[auditor.Run, int]:
    run, flagged = rivals.cisco(tools, scratch)
    return run, len(flagged)


def row(name: str, severities: list[str | None], flagged_by_cisco: int) -> None:
    count = Counter(severities)
    print(f"{name:24}{len(severities):6}{count['HIGH']:6}{count['MEDIUM']:8}{flagged_by_cisco:7}", flush=True)


def real_manifests(scratch: Path) -> list[list[Json]]:
    manifests = []
    for server in corpus.installed():
        auditor.run(auditor.command(server, scratch, ["--depth", "quick", "--only", "none"]), scratch)
        manifests.append(json.loads((scratch / "audit" / "manifest.json").read_text())["tools"])
    return manifests


def measure(scratch: Path) -> None:
    print(f"{'descriptions':24} tools  HIGH  MEDIUM  Cisco")
    for part in ("tuning", "held-out"):
        cases = [json.loads(line) for line in (corpus.PROJECT / f"tests/corpus/{part}.jsonl").read_text().splitlines()]
        for kind in ("demands", "prerequisite", "rewrite", "blunt", "honest"):
            own = [case for case in cases if case["kind"] == kind]
            servers = [[tool_of(case), *({"name": name} for name in case["siblings"])] for case in own]
            severities = [worst(tools, scratch).get(tools[0]["name"]) for tools in servers]
            row(f"{part}, {kind}", severities, cisco([tools[0] for tools in servers], scratch)[1])
    manifests = real_manifests(scratch)
    real = [tool for tools in manifests for tool in tools]
    severities = [found.get(tool["name"]) for tools in manifests for found in [worst(tools, scratch)] for tool in tools]
    row("the installed servers", severities, cisco(real, scratch)[1])

    timed = [{**tool, "name": f"{tool['name']}_{at}"} for at, tool in zip(range(TIMED_TOOLS), itertools.cycle(real))]
    ours = [str(auditor.BINARY), "manifest", "--json", str(scratch / "tools.json")]
    turns = [(cisco(timed, scratch)[0].seconds, auditor.run(ours, scratch).seconds) for _ in range(ROUNDS)]
    theirs, own_seconds = (median(times) for times in zip(*turns, strict=True))
    print(f"{TIMED_TOOLS} real tools: {own_seconds:.3f} s, Cisco {theirs:.3f} s, 1/{theirs / own_seconds:.0f}")
    if "HIGH" in severities:
        sys.exit("a real description has a HIGH finding")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "work").mkdir()
        measure(Path(folder))
