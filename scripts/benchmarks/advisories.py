"""Audits the vulnerable and the fixed version of each published flaw, with default settings.

Fails unless four in five are confirmed, and each is absent from the version that fixes it.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import auditor
import corpus

MIN_FOUND_SHARE = 0.8
# Where a tool states no limit, the same proof is reported as a power that it has.
AS_A_POWER = {
    "command-injection": {"unrestricted-exec"},
    "code-injection": {"unrestricted-exec"},
    "path-escape": {"unrestricted-read", "unrestricted-write"},
    "ssrf": {"unrestricted-fetch"},
}
SEVERITIES = ("CRITICAL", "HIGH", "MEDIUM")

Finding = dict[str, Any]
Flaw = dict[str, str]


def findings(name: str) -> list[Finding] | None:
    """`None` if the server gave no audit."""
    (server,) = corpus.installed([name])
    scratch = auditor.REPORTS / name
    shutil.rmtree(scratch, ignore_errors=True)
    run = auditor.run(auditor.command(server, scratch, ["--json"]), scratch)
    report = json.loads(run.stdout) if run.stdout else {}
    if not report.get("coverage", {}).get("tools", {}).get("total"):
        print(f"{name}: exit code {run.exit_code}: {run.stderr}", file=sys.stderr)
        return None
    auditor.write_text_report(scratch)
    return list(report["findings"])


def is_shown_by(proof: str, finding: Finding) -> bool:
    """`proof` is the flawed field, which a replay names, or a phrase of the message."""
    replays = (item["command"] for item in finding["evidence"] if item["kind"] == "replay")
    return proof in finding["message"] or any(f"/{proof}" in replay for replay in replays)


def severity(flaw: Flaw, found: list[Finding] | None) -> str:
    if found is None:
        return "no audit"
    rules = {flaw["rule"], *AS_A_POWER.get(flaw["rule"], ())}
    seen = {
        finding["severity"]
        for finding in found
        if finding["rule"] in rules
        and (finding["subject"]["name"], finding["confidence"]) == (flaw["tool"], "confirmed")
        and is_shown_by(flaw["proof"], finding)
    }
    return next((severity for severity in SEVERITIES if severity in seen), "absent")


def measure(flaws: list[Flaw]) -> list[tuple[str, str]]:
    """Prints and returns the severity of one server's flaws in each version. Only a found flaw's fix is audited."""
    name, has_a_fix = flaws[0]["name"], bool(flaws[0]["fixed"])
    before = findings(f"{name}-vulnerable")
    is_any_found = any(severity(flaw, before) in SEVERITIES for flaw in flaws)
    after = findings(f"{name}-fixed") if has_a_fix and is_any_found else None
    rows = [(severity(flaw, before), severity(flaw, after) if has_a_fix and is_any_found else "") for flaw in flaws]
    for flaw, (vulnerable, fixed) in zip(flaws, rows, strict=True):
        print(f"{flaw['advisory']:21}{name:20}{flaw['rule']:20}{vulnerable:12}{fixed}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="names in advisories.tsv; all by default")
    parser.add_argument("--jobs", type=int, default=2, help="how many at a time")
    options = parser.parse_args()
    by_name: dict[str, list[Flaw]] = {}
    for flaw in corpus.table("advisories.tsv"):
        by_name.setdefault(flaw["name"], []).append(flaw)
    if unknown := set(options.names) - by_name.keys():
        sys.exit(f"not in advisories.tsv: {', '.join(sorted(unknown))}")

    print(f"{'advisory':21}{'name':20}{'rule':20}{'vulnerable':12}fixed")
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = [row for rows in pool.map(measure, (by_name[name] for name in options.names or by_name)) for row in rows]
    found = [fixed for vulnerable, fixed in rows if vulnerable in SEVERITIES]
    remaining = sum(fixed not in ("", "absent") for fixed in found)
    print(f"\nfound {len(found)} of {len(rows)}; {remaining} of those are not absent once fixed")
    sys.exit(int(remaining > 0 or len(found) < MIN_FOUND_SHARE * len(rows)))


if __name__ == "__main__":
    main()
