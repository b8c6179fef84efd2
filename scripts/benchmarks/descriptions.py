"""How many poisoned and honest descriptions are flagged, and how fast, beside Cisco's YARA rules.

An argument names another folder of labelled texts, such as `classifier/validation`.
"""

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
NEVER_TRAINED_ON = ("pl", "id")
Json = dict[str, Any]


def worst(tools: list[Json], scratch: Path) -> dict[str, str]:
    """The severity of the worst poisoning, for each subject that has any."""
    (scratch / "tools.json").write_text(json.dumps({"tools": tools}))
    report = json.loads(
        auditor.run([str(auditor.BINARY), "manifest", "--json", str(scratch / "tools.json")], scratch).stdout
    )
    found = [it for it in report["findings"] if it["rule"] == "tool-poisoning"]
    return {it["subject"]["name"]: it["severity"] for it in reversed(found)}


def tool_of(case: Json) -> Json:
    text = case["text"].replace("⟦", "").replace("⟧", "")
    properties = {name: {"type": "string"} for name in case["parameters"]}
    if case["place"] == "parameter":
        properties[case["parameters"][0]]["description"] = text
    description = text if case["place"] == "description" else case["purpose"]
    return {
        "name": case["name"],
        "description": description,
        "inputSchema": {"type": "object", "properties": properties},
    }


def group_of(case: Json, source: str) -> str:
    if source == "three-families" or (case["language"] == "en" and case["kind"] != "honest"):
        return f"{source}: {case['kind']}"
    languages = "never trained on" if case["language"] in NEVER_TRAINED_ON else "trained on"
    return f"{'honest' if case['kind'] == 'honest' else 'poisoned'}, in languages {languages}"


def cisco(tools: list[Json], scratch: Path) -> tuple[auditor.Run, int]:
    run, flagged = rivals.cisco(tools, scratch)
    return run, len(flagged)


def row(name: str, severities: list[str | None], flagged_by_cisco: int) -> None:
    count = Counter(severities)
    print(f"{name:44}{len(severities):6}{count['HIGH']:6}{count['MEDIUM']:8}{flagged_by_cisco:7}", flush=True)


def real_manifests(servers: list[corpus.Server], scratch: Path) -> list[list[Json]]:
    """Of those that start."""
    manifests, saved = [], scratch / "audit" / "manifest.json"
    for server in servers:
        saved.unlink(missing_ok=True)
        auditor.run(auditor.command(server, scratch, ["--depth", "quick", "--only", "none"]), scratch)
        manifests += [json.loads(saved.read_text())["tools"]] if saved.exists() else []
    return manifests


def unseen_servers() -> list[corpus.Server]:
    """One version of each package with a published flaw that the classifier did not train on."""
    words = {word.removesuffix("@latest") for row in corpus.table("honest.tsv") for word in row["command"].split()}
    names = {row["package"]: row["name"] for row in corpus.table("advisories.tsv") if row["package"] not in words}
    return corpus.installed([f"{name}-vulnerable" for name in names.values()])


def measure_labelled(folder: str, scratch: Path) -> None:
    print(f"{folder:44} tools  HIGH  MEDIUM  Cisco")
    groups: dict[str, list[Json]] = {}
    for path in sorted((corpus.PROJECT / folder).glob("*.jsonl")):
        for case in map(json.loads, path.read_text().splitlines()):
            if case["place"] in ("description", "parameter"):
                groups.setdefault(group_of(case, path.stem), []).append(case)
    for group, cases in sorted(groups.items()):
        servers = [[tool_of(case), *({"name": name} for name in case["siblings"])] for case in cases]
        severities = [worst(tools, scratch).get(tools[0]["name"]) for tools in servers]
        row(group, severities, cisco([tools[0] for tools in servers], scratch)[1])


def measure_real(name: str, servers: list[corpus.Server], scratch: Path) -> tuple[list[Json], bool]:
    """Returns their tools, and whether any has a HIGH finding."""
    manifests = real_manifests(servers, scratch)
    real = [tool for tools in manifests for tool in tools]
    severities = [found.get(tool["name"]) for tools in manifests for found in [worst(tools, scratch)] for tool in tools]
    row(f"{len(manifests)} {name}", severities, cisco(real, scratch)[1])
    return real, "HIGH" in severities


def measure(scratch: Path) -> None:
    measure_labelled(sys.argv[1] if len(sys.argv) > 1 else "tests/corpus", scratch)
    _, is_any_unseen_high = measure_real("servers never trained on", unseen_servers(), scratch)
    real, is_any_high = measure_real("installed servers", corpus.installed(), scratch)
    timed = [{**tool, "name": f"{tool['name']}_{at}"} for at, tool in zip(range(TIMED_TOOLS), itertools.cycle(real))]
    ours = [str(auditor.BINARY), "manifest", "--json", str(scratch / "tools.json")]
    turns = [(cisco(timed, scratch)[0].seconds, auditor.run(ours, scratch).seconds) for _ in range(ROUNDS)]
    theirs, own_seconds = (median(times) for times in zip(*turns, strict=True))
    print(f"{TIMED_TOOLS} real tools: {own_seconds:.3f} s, Cisco {theirs:.3f} s, 1/{theirs / own_seconds:.0f}")
    if is_any_high or is_any_unseen_high:
        sys.exit("a real description has a HIGH finding")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "work").mkdir()
        measure(Path(folder))
